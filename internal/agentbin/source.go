package agentbin

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/progress"
)

// Source is the module that the agent is compiled from, in a binary that make
// did not build. It wins over an embedded agent, which would be an older make's.
var Source fs.FS

// Find returns the agent for this machine's architecture. One that has to be
// compiled is kept in cacheDir, and is compiled when first opened.
func Find(cacheDir string) (Agent, error) {
	if Source == nil {
		return Embedded()
	}
	id, err := sourceID()
	open := func() (io.ReadCloser, error) {
		if err := Prepare(context.Background(), cacheDir); err != nil {
			return nil, err
		}
		return os.Open(compiledPath(cacheDir, id))
	}
	return Agent{Arch: runtime.GOARCH, ID: id, Open: open}, err
}

// Prepare compiles the agent now, if Find's would have to be.
func Prepare(ctx context.Context, cacheDir string) error {
	if Source == nil {
		return nil
	}
	id, err := sourceID()
	if err != nil {
		return err
	}
	path := compiledPath(cacheDir, id)
	err = hostfs.BuildOnce(ctx, filepath.Dir(path), func(scratch string) error {
		progress.Step(ctx, "Compiling the guest agent, once")
		return compile(ctx, filepath.Join(scratch, "source"), filepath.Join(scratch, filepath.Base(path)))
	})
	if err != nil {
		return fmt.Errorf("a binary from `go install` compiles its guest agent on first use, which failed: %w\n"+
			"Run `sandbox-mcp exec -- true` once in a terminal where go works, or install with `make install`, which needs no Go afterwards", err)
	}
	return nil
}

func compiledPath(cacheDir, id string) string { return filepath.Join(cacheDir, "agent", id, "agent") }

var sourceID = sync.OnceValues(func() (string, error) {
	sum := sha256.New()
	err := fs.WalkDir(Source, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(Source, path)
		_, _ = fmt.Fprintf(sum, "%s %d %s", path, len(content), content) // a hash takes every write
		return err
	})
	return fmt.Sprintf("%s-%.10x", runtime.GOARCH, sum.Sum(nil)), err
})

// compile uses the toolchain and the modules that built this binary if they
// are still there, since a client starts the server with little of the environment.
func compile(ctx context.Context, dir, output string) error {
	goRoot := builtFrom(strings.Cut, "/src/strings/")
	program, err := findGo(goRoot)
	if err != nil {
		return err
	}
	if err := os.CopyFS(dir, Source); err != nil {
		return err
	}
	// With the flag that built this binary, most of the work is in Go's cache.
	trimpath := fmt.Sprint("-trimpath=", goRoot == "")
	build := exec.CommandContext(ctx, program, "build", trimpath, "-buildvcs=false", "-ldflags=-s -w", "-o", output, "./guestagent/cmd/agent")
	build.Dir = dir
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+runtime.GOARCH, "GOFLAGS=-mod=readonly", "GOWORK=off", "GOROOT=")
	if modules := builtFrom(unix.Flock, "/golang.org/x/sys@"); modules != "" {
		build.Env = append(build.Env, "GOMODCACHE="+modules)
	}
	if said, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%s build: %w: %s", program, err, bytes.TrimSpace(said[max(0, len(said)-2000):]))
	}
	return os.RemoveAll(dir)
}

// builtFrom returns what comes before marker in the path that function was
// compiled from, or "" if that is no folder of this machine.
func builtFrom[F any](function F, marker string) string {
	entry := reflect.ValueOf(function).Pointer()
	file, _ := runtime.FuncForPC(entry).FileLine(entry)
	if dir, _, found := strings.Cut(file, marker); found && filepath.IsAbs(dir) && hostfs.Exists(dir) {
		return dir
	}
	return ""
}

func findGo(goRoot string) (string, error) {
	candidates := []string{"go", "/usr/local/go/bin/go", "/opt/homebrew/bin/go", "/usr/local/bin/go"}
	if goRoot != "" {
		candidates = append([]string{filepath.Join(goRoot, "bin", "go")}, candidates...)
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", errors.New("there is no go program on the PATH")
}
