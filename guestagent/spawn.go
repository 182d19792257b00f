package guestagent

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell"
	"sandbox-mcp/shell/proc"
)

// child is a process outside the persistent shell, with its stdin and output.
type child struct {
	*proc.Process
	stdin *os.File
	pipes []*shell.Pipe
}

// specFor starts from the shell's directory and variables, and runs the
// command's script, or args if it names a program.
func (a *agent) specFor(cmd wire.Command, args []string) (spec proc.Spec, err error) {
	workdir, user, err := a.resolve(cmd)
	if err != nil {
		return spec, err
	}
	state, err := a.session.StateFor(workdir, user)
	if err != nil {
		return spec, err
	}
	if user == nil {
		user = &a.user
	}
	spec = proc.Spec{Dir: state.Dir, Env: state.Environ(), User: *user, Args: args}
	if len(args) > 0 {
		if spec.Path = proc.LookPath(args[0], state.Env["PATH"]); spec.Path != "" {
			return spec, nil
		}
		words := make([]string, len(args)) // a builtin, a path, or nothing: the shell knows best
		for i, arg := range args {
			words[i] = shell.Quote(arg)
		}
		cmd.Script = strings.Join(words, " ")
	}
	spec.Path, spec.Args, err = scriptArgs(cmd.Script)
	return spec, err
}

func scriptArgs(script string) (path string, args []string, err error) {
	const maxArgument, maxScript = 100 << 10, 1 << 20 // Linux takes 128 KiB in one argument
	if path, err = shell.Path(); err != nil {
		return "", nil, err
	}
	name := filepath.Base(path)
	if len(script) < maxArgument {
		return path, []string{name, "-c", "--", script}, nil
	}
	if len(script) > maxScript {
		return "", nil, fmt.Errorf("the command is %d bytes, over the limit of 1 MiB for a job; write it to a file and run that", len(script))
	}
	args = []string{name, "-c", `IFS=; __sb_script="$*"; unset IFS; set --; eval "$__sb_script"`, name}
	for part := range slices.Chunk([]byte(script), maxArgument) {
		args = append(args, string(part))
	}
	return path, args, nil
}

// spawnPiped starts a process on pipes. With no stderr, both streams go to stdout, in order.
func (a *agent) spawnPiped(spec proc.Spec, stdout, stderr io.Writer) (_ *child, err error) {
	c := &child{}
	var r *os.File
	if spec.Stdin, c.stdin, err = openPipe(); err != nil {
		return nil, err
	}
	defer spec.Stdin.Close()
	defer func() {
		if err != nil {
			c.stdin.Close()
		}
	}()
	if r, spec.Stdout, err = openPipe(); err != nil {
		return nil, err
	}
	defer spec.Stdout.Close()
	c.pipes, spec.Stderr = append(c.pipes, shell.NewPipe(r, stdout)), spec.Stdout
	if stderr != nil {
		if r, spec.Stderr, err = openPipe(); err != nil {
			return nil, err
		}
		defer spec.Stderr.Close()
		c.pipes = append(c.pipes, shell.NewPipe(r, stderr))
	}
	c.Process, err = a.table.Start(spec)
	return c, err
}

func openPipe() (r, w *os.File, err error) {
	if r, w, err = os.Pipe(); err == nil {
		_ = r.Chmod(0o666) // so that any user can reopen it as /dev/stdout
	}
	return r, w, err
}

// spawnOnTerminal starts a process on a new terminal.
func (a *agent) spawnOnTerminal(spec proc.Spec, size wire.WindowSize, output io.Writer) (*child, error) {
	master, terminal, err := openTerminal()
	if err != nil {
		return nil, fmt.Errorf("open a terminal: %w", err)
	}
	defer master.Close()
	defer terminal.Close()
	_ = pty.Setsize(master, &pty.Winsize{Rows: size.Rows, Cols: size.Columns}) // a new terminal takes any size
	_ = terminal.Chown(spec.User.UID, spec.User.GID)                           // fails where owners are flattened
	var ends [2]*os.File
	for i := range ends {
		fd, err := unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			ends[0].Close()
			return nil, err
		}
		_ = syscall.SetNonblock(fd, true)
		ends[i] = os.NewFile(uintptr(fd), "terminal")
	}
	c := &child{stdin: ends[0], pipes: []*shell.Pipe{shell.NewPipe(ends[1], output)}}
	spec.Stdin, spec.Stdout, spec.Stderr, spec.TTY = terminal, terminal, terminal, true
	if !slices.ContainsFunc(spec.Env, setsTerminalType) {
		spec.Env = append(spec.Env, "TERM=dumb") // the reader is a model, not a screen
	}
	if c.Process, err = a.table.Start(spec); err != nil {
		c.stdin.Close()
		return nil, err
	}
	return c, nil
}

func setsTerminalType(variable string) bool { return strings.HasPrefix(variable, "TERM=") }

// wait returns the exit status once the output so far has been passed on.
func (c *child) wait() int {
	status := c.Wait()
	for _, pipe := range c.pipes {
		pipe.Flush()
	}
	c.stdin.Close()
	return status
}
