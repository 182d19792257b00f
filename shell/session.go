package shell

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"sandbox-mcp/shell/proc"
)

// ErrNoShell is returned where the image has neither bash nor sh.
var ErrNoShell = errors.New("the image has no shell (neither bash nor sh), so commands cannot run; " +
	"the file tools still work, or `create` a sandbox from an image that has one")

// Config is what a Session runs with.
type Config struct {
	Table   *proc.Table
	Scratch string // a folder for the shells' files
	User    proc.User
	State   State
	// Changed is called with each new state, in order, before the call that made it is done.
	Changed func(State)
}

// Session is the persistent shell, and the siblings that stand in while it is busy.
type Session struct {
	config   Config
	hostName atomic.Pointer[string]

	mu    sync.Mutex
	state State
	// main yields the persistent shell once it is ready, or nil if it had to go.
	// It is itself nil when there is no such shell.
	main chan *shell
	busy bool // a call has the persistent shell
}

// Command is one call.
type Command struct {
	Script         string
	Stdin          []byte
	Workdir        string     // for this call only
	User           *proc.User // if set, the call has a shell of its own and changes no state
	Stdout, Stderr io.Writer  // written by one goroutine each, and never once the call is done
}

// NewSession starts no process until the first call.
func NewSession(config Config) *Session {
	s := &Session{config: config, state: config.State}
	s.SetHostName("")
	return s
}

// SetHostName tells shells that have already started the machine's new name.
func (s *Session) SetHostName(name string) { s.hostName.Store(&name) }

// State returns the current directory and variables.
func (s *Session) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// Update changes the directory, unless dir is empty, and variables.
func (s *Session) Update(dir string, set map[string]string, unset []string) State {
	s.mu.Lock()
	defer s.mu.Unlock()
	if dir != "" || len(set) > 0 || len(unset) > 0 {
		if s.state = s.state.With(set, unset); dir != "" {
			s.state.Dir = dir
		}
		s.config.Changed(s.state)
	}
	return s.state
}

// EndIdleShell ends the persistent shell unless a call has it. While ash waits for input, it heeds no signal that it traps.
func (s *Session) EndIdleShell() {
	s.mu.Lock()
	main := s.main
	s.main = nil
	s.mu.Unlock()
	if main == nil {
		return
	}
	if sh := <-main; sh != nil {
		sh.close()
	}
}

// StateFor returns the state that a command starts in, given its own directory and user, if any.
func (s *Session) StateFor(workdir string, user *proc.User) (State, error) {
	state := s.State()
	if user != nil {
		state = state.With(map[string]string{"HOME": user.Home, "USER": user.Name}, nil)
	}
	if workdir != "" {
		state.Dir = workdir
		if !isDir(workdir) {
			return State{}, fmt.Errorf("workdir %q is not a directory; make it first with mkdir -p", workdir)
		}
	}
	for state.Dir != "/" && !isDir(state.Dir) { // it was deleted
		state.Dir = filepath.Dir(state.Dir)
	}
	return state, nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Path returns the shell to use: bash if there is one, else sh.
func Path() (string, error) {
	for _, name := range []string{"bash", "sh"} {
		if path := proc.LookPath(name, "/bin:/usr/bin:/usr/local/bin"); path != "" {
			return path, nil
		}
	}
	return "", ErrNoShell
}

// Start begins a command at once, in the persistent shell if that is free.
func (s *Session) Start(cmd Command) (*Call, error) {
	state, err := s.StateFor(cmd.Workdir, cmd.User)
	if err != nil {
		return nil, err
	}
	call := &Call{session: s, done: make(chan struct{}), keepsState: cmd.User == nil}
	if call.shell, err = call.take(cmd.User, state); err != nil {
		call.giveBack(nil)
		return nil, err
	}
	call.PID, call.Tag = call.shell.process.PID, call.shell.tag
	nonce, err := call.shell.begin(cmd, state, *s.hostName.Load())
	if err != nil {
		call.shell.close()
		call.giveBack(nil)
		return nil, err
	}
	go call.run(cmd, call.shell.state, nonce)
	return call, nil
}

// Call is a command that has started.
type Call struct {
	PID int // of its shell
	Tag proc.Tag

	session *Session
	shell   *shell
	done    chan struct{}
	status  int

	// Guarded by session.mu.
	holdsMain  bool
	keepsState bool
}

func (c *Call) take(user *proc.User, state State) (*shell, error) {
	s := c.session
	var main chan *shell
	s.mu.Lock()
	if user == nil && !s.busy {
		main, s.main, s.busy, c.holdsMain = s.main, nil, true, true
	}
	s.mu.Unlock()
	if main != nil {
		if sh := <-main; sh != nil && sh.intact() {
			return sh, nil
		} else if sh != nil {
			sh.close()
		}
	}
	path, err := Path()
	if err != nil {
		return nil, err
	}
	if user == nil {
		user = &s.config.User
	}
	return startShell(s.config.Table, path, s.config.Scratch, *user, state)
}

// giveBack frees the persistent shell's place for next, and reports whether the call had it.
func (c *Call) giveBack(next chan *shell) bool {
	s := c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	held := c.holdsMain
	if held {
		s.main, s.busy, c.holdsMain = next, false, false
	}
	return held
}

func (c *Call) run(cmd Command, before State, nonce string) {
	sh, s := c.shell, c.session
	c.status = sh.finish(cmd, nonce)

	s.mu.Lock()
	keep := c.keepsState
	s.mu.Unlock()
	if keep {
		// Only what the command changed is merged, so parallel calls do not undo each other.
		dir, current := sh.state.Dir, s.State().Dir
		if cmd.Workdir != "" || dir == current || dir == before.Dir && isDir(current) {
			dir = ""
		}
		set, unset := sh.state.Since(before)
		s.Update(dir, set, unset)
	}

	next := make(chan *shell, 1)
	reuse := c.giveBack(next)
	close(c.done)
	runtime.Gosched() // the reply goes first
	if !reuse || sh.prepare() != nil {
		sh.close()
		sh = nil
	}
	next <- sh
}

// Done is closed when the command has ended and its output has been passed on.
func (c *Call) Done() <-chan struct{} { return c.done }

// Wait returns the exit status.
func (c *Call) Wait() int {
	<-c.done
	return c.status
}

// Detach leaves the command running on its own: the session gets a new
// persistent shell, and ignores what the command does to its state.
func (c *Call) Detach() {
	c.giveBack(nil)
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	c.keepsState = false
}

// Kill ends the command and all that it started. The shell goes last, with a
// moment to save its state.
func (c *Call) Kill() {
	process := c.shell.process
	select {
	case <-c.done:
		c.Tag.Signal(syscall.SIGKILL, process.PID) // the shell may belong to the next call by now
		return
	default:
	}
	c.giveBack(nil)
	c.session.config.Table.Signal(process, syscall.SIGTERM)
	c.Tag.Signal(syscall.SIGKILL, process.PID)
	select {
	case <-process.Done():
	case <-time.After(patience):
	}
	c.Tag.Kill()
	c.session.config.Table.Signal(process, syscall.SIGKILL)
	<-c.done
}
