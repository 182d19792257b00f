package testkit

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"sandbox-mcp/internal/agentbin"
)

// GuestProgram returns a static program for Linux on arch, made by a go command
// such as `build PACKAGE` or `test -c PACKAGE`.
func GuestProgram(arch, verb string, args ...string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "sandbox-mcp-build-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "program")
	cmd := exec.Command("go", append([]string{verb, "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path}, args...)...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	if _, err := output(cmd); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// Agent returns the embedded guest agent, or builds one if arch is not this machine's.
func Agent(arch string) (agentbin.Agent, error) {
	if arch == runtime.GOARCH {
		return agentbin.Embedded()
	}
	program, err := GuestProgram(arch, "build", "sandbox-mcp/guestagent/cmd/agent")
	return AsAgent(arch, program), err
}

// AsAgent returns program in the form that drivers start as a machine's first process.
func AsAgent(arch string, program []byte) agentbin.Agent {
	return agentbin.Agent{
		Arch: arch, ID: fmt.Sprintf("%x", sha256.Sum256(program)),
		Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(program)), nil },
	}
}
