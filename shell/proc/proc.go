// Package proc starts, reaps and kills a sandbox's processes. It is the one
// place that waits for children, orphans included. Start from Table.
package proc

import (
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
)

// Options says how a Table's processes are confined.
type Options struct {
	// Confine, if set, runs once on the thread that starts every process.
	// What it takes from that thread, every process lacks.
	Confine func() error
	// SingleID says that only root is mapped, so another user needs a user namespace of its own.
	SingleID bool
	// OwnUser says that every process runs as this one does, whatever its User.
	OwnUser bool
	// Cgroup, if set, is the control group that processes start in.
	Cgroup *os.File
	// MaxProcesses, if set, is their RLIMIT_NPROC.
	MaxProcesses int
	// Starting, if set, runs just before each process starts, and its result just after.
	Starting func() (started func())
}

// Table is the children of this process. A program has at most one.
type Table struct {
	options Options
	spawner chan func()
	tags    tags
	freezer freezer

	mu      sync.Mutex
	running map[int]*Process
}

// Spec describes a process to start, in a session of its own.
type Spec struct {
	Path                  string
	Args, Env             []string
	Dir                   string
	Stdin, Stdout, Stderr *os.File
	User                  User
	TTY                   bool // Stdin is its controlling terminal
	Shell                 bool // continue it whenever it is stopped
}

// Process is a started process.
type Process struct {
	PID int
	Tag Tag // that it started with

	shell  bool
	done   chan struct{}
	status int
}

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait returns the exit status as a shell gives it: 128 and the number for a signal.
func (p *Process) Wait() int {
	<-p.done
	return p.status
}

// NewTable starts the spawning thread and the reaper.
func NewTable(options Options) (*Table, error) {
	t := &Table{options: options, spawner: make(chan func()), running: map[int]*Process{}}
	confined := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if options.Confine != nil {
			if err := options.Confine(); err != nil {
				confined <- err
				return
			}
		}
		confined <- nil
		for spawn := range t.spawner {
			spawn()
		}
	}()
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	go func() {
		for range children {
			for t.reap() {
			}
		}
	}()
	return t, <-confined
}

func (t *Table) reap() (more bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var status syscall.WaitStatus
	pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
	p := t.running[pid]
	switch {
	case p == nil:
	case status.Stopped():
		if p.shell {
			_ = syscall.Kill(pid, syscall.SIGCONT) // it may have died since
		}
	default:
		if p.status = status.ExitStatus(); status.Signaled() {
			p.status = 128 + int(status.Signal())
		}
		delete(t.running, pid)
		close(p.done)
	}
	return pid > 0
}

// Signal signals p alone, unless it has ended.
func (t *Table) Signal(p *Process, sig syscall.Signal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running[p.PID] == p {
		_ = syscall.Kill(p.PID, sig) // an unreaped child always takes a signal
	}
}

// Start starts a process under a new tag.
func (t *Table) Start(spec Spec) (*Process, error) {
	p := &Process{shell: spec.Shell, done: make(chan struct{})}
	attr := &syscall.ProcAttr{
		Dir: spec.Dir, Env: spec.Env, Sys: t.attributes(spec),
		Files: []uintptr{spec.Stdin.Fd(), spec.Stdout.Fd(), spec.Stderr.Fd()},
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.options.Starting != nil {
		defer t.options.Starting()()
	}
	started := make(chan error)
	t.spawner <- func() { started <- t.spawn(p, spec, attr) }
	err := <-started
	runtime.KeepAlive(spec)
	if err != nil {
		return nil, fmt.Errorf("start %s as user %s in %s: %w", spec.Path, spec.User.Name, spec.Dir, err)
	}
	t.limitProcesses(p)
	t.running[p.PID] = p
	return p, nil
}

// LookPath finds the program name in the folders of path, or returns "".
func LookPath(name, path string) string {
	for _, dir := range filepath.SplitList(path) {
		file := filepath.Join(dir, name)
		if strings.Contains(name, "/") || !filepath.IsAbs(file) {
			continue
		}
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return file
		}
	}
	return ""
}
