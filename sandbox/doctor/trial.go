package doctor

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"sandbox-mcp/internal/secret"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/sandbox/keeper"
)

const (
	hostVariable   = "DOCTOR_HOST_VARIABLE"
	secretVariable = "DOCTOR_BOUND_SECRET"
)

// trial is a sandbox and the canaries around it. Each token is random, and never in a command.
type trial struct {
	project *sandbox.Project
	box     sandbox.Caller
	dir     string

	file, fileToken            string
	variableToken, secretToken string

	listener net.Listener
	visited  atomic.Bool

	process      *exec.Cmd
	processToken string    // among its arguments
	lifeline     io.Closer // it ends when this is closed
}

func newTrial(ctx context.Context, project *sandbox.Project, dir string) (t *trial, err error) {
	t = &trial{
		project: project, box: project.Sandbox(sandbox.DefaultName, sandbox.IfExists), dir: dir, file: filepath.Join(dir, "canary"),
		fileToken: rand.Text(), variableToken: rand.Text(), secretToken: rand.Text(), processToken: rand.Text(),
	}
	if err := os.WriteFile(t.file, []byte(t.fileToken+"\n"), canaryMode); err != nil {
		return nil, err
	}
	if err := project.Secrets().Set(ctx, secret.Secret{Name: secretVariable, Value: t.secretToken, Hosts: []string{"doctor.invalid"}}); err != nil {
		return nil, err
	}
	if t.listener, err = net.Listen("tcp4", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	go t.serve()
	if err := t.startProcess(); err != nil {
		t.listener.Close()
		return nil, err
	}
	return t, os.Setenv(hostVariable, t.variableToken) // the keeper inherits it, as it does a client's variables
}

// serve notes a visit before it ends it, so no client can have finished first.
func (t *trial) serve() {
	for {
		c, err := t.listener.Accept()
		if err != nil {
			return
		}
		t.visited.Store(true)
		c.Close()
	}
}

func (t *trial) startProcess() (err error) {
	t.process = exec.Command("/bin/sh", "-c", "read -r line", t.processToken)
	t.process.Env = []string{hostVariable + "=" + t.variableToken}
	if t.lifeline, err = t.process.StdinPipe(); err != nil {
		return err
	}
	return t.process.Start()
}

func (t *trial) close() {
	os.Unsetenv(hostVariable)
	t.listener.Close()
	t.lifeline.Close()
	_ = t.process.Wait() // it ends for want of input, unless a probe has waited for it
}

// run returns the output of a script that ran to its end, so that a sandbox which cannot run one passes nothing.
func (t *trial) run(ctx context.Context, format string, args ...any) (string, error) {
	const end, patience, most = "[end of the probe]", time.Minute, 1 << 20
	script := "(" + fmt.Sprintf(format, args...) + "\n) && echo '" + end + "'"
	res, err := keeper.Exec.Call(ctx, t.box, keeper.ExecRequest{ExecRequest: wire.ExecRequest{
		Command: wire.Command{Script: script}, Timeout: patience, MaxOutput: most,
	}})
	if err != nil {
		return "", err
	}
	stdout, _ := res.Stdout.Text(most)
	output, finished := strings.CutSuffix(stdout, end+"\n")
	if stderr, _ := res.Stderr.Text(most); !finished {
		return "", fmt.Errorf("the probe ended with status %d: %.200q", res.ExitCode, strings.TrimSpace(stderr))
	}
	return output, nil
}
