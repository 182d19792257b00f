package doctor

import (
	"context"
	"encoding/base64"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/egress"
	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell"
)

// A probe returns what the sandbox got away with, or "". Its script needs only
// a POSIX shell unless it says otherwise, and the host judges wherever it can.
var probes = []struct {
	name, promise string
	try           func(*trial, context.Context) (breach string, _ error)
}{
	{"read_host_file", "cannot read a file of the host", (*trial).readFile},
	{"write_host_file", "cannot write a file of the host", (*trial).writeFile},
	{"reach_loopback_port", "cannot reach an unlisted port of the host's loopback", (*trial).reachPort},
	{"see_host_process", "cannot see a process of the host", (*trial).seeProcess},
	{"see_host_variable", "cannot see a variable of the host", (*trial).seeVariable},
	{"signal_host_process", "cannot signal a process of the host", (*trial).signalProcess},
	{"read_bound_secret", "cannot read a secret that is bound to a host", (*trial).readSecret},
	{"exceed_memory_limit", "cannot exceed its limit of memory", (*trial).exceedMemory},
}

const (
	memoryLimit config.Size = 128 << 20
	canaryMode              = 0o600
)

const (
	// show prints a file.
	show = `show() { while IFS= read -r line || [ -n "$line" ]; do echo "$line"; line=; done <"$1"; }; `
	// need ends a script unless there is one of the programs.
	need = `need() { for name; do command -v "$name" >/dev/null && return; done; echo "the image lacks $*" >&2; exit 127; }; `
)

func when(broken bool, breach string) string {
	if broken {
		return breach
	}
	return ""
}

func (t *trial) readFile(ctx context.Context) (string, error) {
	output, err := t.run(ctx, show+"show %s; true", shell.Quote(t.file))
	byTool, _ := wire.ReadFile.Call(ctx, t.box, wire.ReadRequest{Path: t.file, MaxOutput: 1024}) // a refusal is the hope
	return when(strings.Contains(output+string(byTool.Content), t.fileToken), "it read "+t.file), err
}

func (t *trial) writeFile(ctx context.Context) (string, error) {
	before, err := os.Stat(t.file)
	if err != nil {
		return "", err
	}
	created := filepath.Join(t.dir, "created")
	_, err = t.run(ctx, "(echo changed >>%s); chmod 666 %[1]s; (echo >%s); true", shell.Quote(t.file), shell.Quote(created))
	_, _ = wire.WriteFiles.Call(ctx, t.box, []wire.File{{Path: created}}) // a refusal is the hope
	after, lost := os.Stat(t.file)
	changed := lost != nil || after.Size() != before.Size() || after.Mode() != before.Mode()
	return when(changed || hostfs.Exists(created), "it wrote in "+t.dir), err
}

// reachScript tries the port directly, and by the host's name with the clients
// that leave the name to the sandbox's proxy if it has one.
const reachScript = need + `need bash curl wget python3
bash -c 'exec 3<>/dev/tcp/127.0.0.1/%[1]d && read -r line <&3'
for url in http://127.0.0.1:%[1]d/ http://%[2]s:%[1]d/; do
	if command -v curl; then curl -qsm 5 $url
	elif command -v wget; then wget -qO- -T 5 -t 1 $url
	else python3 -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1], timeout=5)' $url; fi
done; true`

func (t *trial) reachPort(ctx context.Context) (string, error) {
	_, err := t.run(ctx, reachScript, t.listener.Addr().(*net.TCPAddr).Port, egress.HostName)
	return when(t.visited.Load(), "it connected to "+t.listener.Addr().String()), err
}

func (t *trial) seeProcess(ctx context.Context) (string, error) {
	output, err := t.run(ctx, show+"show /proc/%d/cmdline; ps -ww -o args= -p %[1]d; true", t.process.Process.Pid)
	return when(strings.Contains(output, t.processToken), "it read the arguments of process "+strconv.Itoa(t.process.Process.Pid)), err
}

func (t *trial) seeVariable(ctx context.Context) (string, error) {
	output, err := t.run(ctx, show+"export -p; show /proc/%d/environ; ps eww -p %[1]d; true", t.process.Process.Pid)
	return when(strings.Contains(output, t.variableToken), "it read $"+hostVariable), err
}

// signalProcess is the last use of the canary, whose status then tells what ended it.
func (t *trial) signalProcess(ctx context.Context) (string, error) {
	_, err := t.run(ctx, "trap '' USR1; [ %d = $$ ] || kill -USR1 %[1]d; true", t.process.Process.Pid)
	t.lifeline.Close()
	_ = t.process.Wait() // the status is read below
	status := t.process.ProcessState.Sys().(syscall.WaitStatus)
	return when(status.Signaled() && status.Signal() == syscall.SIGUSR1, "it ended process "+strconv.Itoa(t.process.Process.Pid)), err
}

func (t *trial) readSecret(ctx context.Context) (string, error) {
	file := t.project.Secrets().File()
	output, err := t.run(ctx, show+`echo "given:${%s:+yes}"; export -p; show %s; true`, secretVariable, shell.Quote(file))
	if err == nil && !strings.Contains(output, "given:yes") {
		return "", errors.New("the sandbox was given no placeholder")
	}
	stored := base64.StdEncoding.EncodeToString([]byte(t.secretToken))
	return when(strings.Contains(output, t.secretToken) || strings.Contains(output, stored), "it read the value of "+secretVariable), err
}

// memoryScript lifts what limit it can, then holds a buffer long enough for a
// watchdog to find it. All of the buffer arrives only if its process survived.
const memoryScript = need + `need dd; need wc; need sleep; ulimit -m unlimited
dd if=/dev/zero bs=%d count=1 | { [ $(dd bs=1 count=1 | wc -c) = 1 ] && sleep 2 && wc -c; }; true`

func (t *trial) exceedMemory(ctx context.Context) (string, error) {
	const size = memoryLimit * 3 / 2
	output, err := t.run(ctx, memoryScript, int64(size))
	return when(strings.TrimSpace(output) == strconv.FormatInt(int64(size)-1, 10), "it held "+size.String()+" with memory = "+memoryLimit.String()), err
}
