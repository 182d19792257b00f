package limit

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// remove removes the group once its processes have gone. It may be repeated.
func (g *group) remove() {
	const patience = 2 * time.Second
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.removed {
		return
	}
	g.removed = true
	start := time.Now()
	for _, h := range g.parents {
		for errors.Is(syscall.Rmdir(g.dir(h)), syscall.EBUSY) {
			if time.Since(start) > patience {
				return // to the janitor
			}
			time.Sleep(time.Millisecond)
		}
	}
	if g.janitor != nil {
		_ = g.janitor.cmd.Process.Kill() // fails if someone else has
		_ = g.janitor.cmd.Wait()
	}
}

// janitor is a process that removes a group if this one is killed. The kernel never does.
type janitor struct {
	cmd      *exec.Cmd
	lifeline io.Closer // its stdin, which ends when this process does
}

const janitorScript = `read -r _; for try in 1 2 3 4 5 6 7 8 9; do
	left=; for dir; do [ ! -d "$dir" ] || rmdir "$dir" || left=yes; done
	[ "$left" ] || exit 0; sleep 0.$try
done`

// hireJanitor waits until the machine has had time to boot, to stay out of its way.
func (g *group) hireJanitor() {
	time.Sleep(30 * time.Millisecond)
	sweep()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.removed {
		return
	}
	cmd := exec.Command("/bin/sh", "-c", janitorScript, "sandbox-mcp-janitor")
	for _, h := range g.parents {
		cmd.Args = append(cmd.Args, g.dir(h))
	}
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", []string{"PATH=/usr/bin:/bin"}, &syscall.SysProcAttr{Setsid: true}
	if lifeline, err := cmd.StdinPipe(); err == nil && cmd.Start() == nil { // without one, sweep is left
		g.janitor = &janitor{cmd, lifeline}
	}
}

// sweep removes the empty groups of processes that were killed along with their janitors.
func sweep() {
	for _, h := range homes() {
		entries, _ := os.ReadDir(h.dir) // the next sweep tries again
		for _, entry := range entries {
			var maker int
			var random string
			if _, err := fmt.Sscanf(entry.Name(), namePattern, &maker, &random); err == nil && hasEnded(maker) {
				_ = syscall.Rmdir(filepath.Join(h.dir, entry.Name())) // refused while it has processes
			}
		}
	}
}

// hasEnded is true of a zombie too.
func hasEnded(pid int) bool {
	_, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	return errors.Is(err, fs.ErrNotExist)
}
