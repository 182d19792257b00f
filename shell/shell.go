package shell

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"sandbox-mcp/shell/proc"
)

// patience is how long a command may run before its shell is watched for having gone deaf.
const patience = 200 * time.Millisecond

// shell is one shell process, which runs one command at a time.
type shell struct {
	table   *proc.Table
	process *proc.Process
	dir     string
	input   *os.File
	markers chan string
	script  *os.File
	saved   *os.File
	buffer  bytes.Buffer // for reading it

	state    State
	hostName string
	exports  string // what state.Env was parsed from
	defined  string // its functions and aliases; empty if it cannot list them
	plain    bool   // the current command leaves the state alone
	pristine string // options and traps at the start
	limits   proc.Limits
	spent    bool // it must not run another command
	quiet    int  // times that watch has found the pipes closed

	// For the next command.
	tag      proc.Tag
	out, err *Pipe
}

func startShell(table *proc.Table, path, scratch string, user proc.User, state State) (_ *shell, err error) {
	sh := &shell{table: table, markers: make(chan string, 1), state: state}
	defer func() {
		if err != nil {
			sh.close()
		}
	}()
	if err := sh.makeFiles(scratch, user); err != nil {
		return nil, fmt.Errorf("prepare the shell: %w", err)
	}
	setup := posixSetup
	if filepath.Base(path) == "bash" {
		setup = bashSetup
	}
	if err := sh.load("__sb_dir=" + Quote(sh.dir) + "\n" + setup); err != nil {
		return nil, err
	}
	if err := sh.spawn(path, user); err != nil {
		return nil, err
	}
	nonce := sh.send(". " + Quote(sh.dir+"/command"))
	stuck := time.AfterFunc(30*time.Second, sh.process.Tag.Kill)
	defer stuck.Stop()
	if _, marked := sh.await(nonce, nil); !marked {
		return nil, fmt.Errorf("%s ended with status %d as it started; `reset` restores the image's own", path, sh.process.Wait())
	}
	sh.pristine, _ = sh.readState(nonce)
	sh.limits = sh.process.Limits()
	return sh, sh.prepare()
}

func (sh *shell) makeFiles(scratch string, user proc.User) (err error) {
	if err := os.MkdirAll(scratch, 0o755); err != nil {
		return err
	}
	if sh.dir, err = os.MkdirTemp(scratch, ""); err != nil {
		return err
	}
	if sh.script, err = sh.create("command"); err != nil {
		return err
	}
	if sh.saved, err = sh.create("state"); err != nil {
		return err
	}
	return errors.Join(sh.saved.Chown(user.UID, user.GID), os.Lchown(sh.dir, user.UID, user.GID))
}

func (sh *shell) create(name string) (*os.File, error) {
	return os.OpenFile(sh.dir+"/"+name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o644)
}

func (sh *shell) spawn(path string, user proc.User) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	stdin, input, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	sh.input = input
	markers, stdout, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdout.Close()
	go sh.readMarkers(markers)
	sh.process, err = sh.table.Start(proc.Spec{
		Path: path, Args: []string{filepath.Base(path)}, Env: sh.state.Environ(), Dir: sh.state.Dir,
		Stdin: stdin, Stdout: stdout, Stderr: null, User: user, Shell: true,
	})
	return err
}

// prepare makes the next command's pipes and tag, and fails if the shell is unfit for one.
func (sh *shell) prepare() (err error) {
	if sh.spent || sh.process.Limits() != sh.limits {
		return errors.New("the last command changed its shell")
	}
	if sh.tag, err = sh.table.Retag(sh.process); err != nil {
		return err
	}
	return sh.makePipes()
}

func (sh *shell) makePipes() (err error) {
	if sh.out == nil {
		sh.out, err = newFIFO(sh.dir + "/out")
	}
	if sh.err == nil && err == nil {
		sh.err, err = newFIFO(sh.dir + "/err")
	}
	return err
}

// intact reports whether a prepared shell has outlived whatever ran in the background since.
func (sh *shell) intact() bool {
	select {
	case <-sh.process.Done():
		return false
	default:
		return syscall.Access(sh.dir+"/out", 0) == nil
	}
}

func (sh *shell) load(script string) error {
	if _, err := sh.script.WriteAt([]byte(script), 0); err != nil {
		return fmt.Errorf("pass the command to the shell: %w", err)
	}
	return sh.script.Truncate(int64(len(script)))
}

// await returns the status in the marker, or the shell's own if it ends without one.
func (sh *shell) await(nonce string, slow <-chan time.Time) (status int, marked bool) {
	for {
		select {
		case line := <-sh.markers:
			if _, rest, ok := strings.Cut(line, nonce+" "); ok {
				if status, err := strconv.Atoi(strings.TrimSpace(rest)); err == nil {
					return status, true
				}
			}
		case <-sh.process.Done():
			return sh.process.Wait(), false
		case <-slow:
			sh.watch()
		}
	}
}

// watch deals with a shell that reads on but no longer obeys, as after
// `set -n`. Once the command's pipes have closed with no marker, the shell's
// input is closed, so it exits when it has nothing left to do.
func (sh *shell) watch() {
	if sh.out.Flush() || sh.err.Flush() {
		return
	}
	if sh.quiet++; sh.quiet > 2 {
		sh.spent = true
		sh.input.Close()
	}
}

// begin starts a command in the given state.
func (sh *shell) begin(cmd Command, state State, hostName string) (nonce string, err error) {
	if err := sh.load(cmd.Script); err != nil {
		return "", err
	}
	line := `\eval "$__r"`
	if len(cmd.Stdin) > 0 {
		f, err := sh.create("in")
		if err == nil {
			_, err = f.Write(cmd.Stdin)
			f.Close()
		}
		if err != nil {
			return "", fmt.Errorf("pass stdin to the shell: %w", err)
		}
		line += " '<" + StdinFile + "'"
	}
	sh.out.attach(cmd.Stdout)
	sh.err.attach(cmd.Stderr)
	prelude := state.commandsFrom(sh.state)
	if prelude != "" {
		sh.state.Env, sh.exports = state.Env, ""
	}
	if state.Dir != sh.state.Dir || !sh.standsIn(state.Dir) {
		// The command must not run anywhere else.
		sh.state.Dir, prelude = state.Dir, fmt.Sprintf("\\cd %s 2>%s/err || \\exit\n%s", Quote(state.Dir), Quote(sh.dir), prelude)
	}
	if sh.hostName != hostName { // bash set it at its start, perhaps as a spare
		sh.hostName, prelude = hostName, prelude+"HOSTNAME="+Quote(hostName)+"\n"
		// A copy of a machine has a new name, and must not repeat its source's numbers.
		var seed [4]byte
		rand.Read(seed[:])
		prelude += fmt.Sprintf("case ${BASH_VERSION-}${BB_ASH_VERSION-} in ?*) RANDOM=$((0x%x)); esac\n", seed)
	}
	sh.plain = prelude == "" && sh.defined != "" && leavesShellAlone(cmd.Script, sh.defined)
	return sh.send(prelude + line), nil
}

// standsIn is false if dir was replaced after the shell entered it.
func (sh *shell) standsIn(dir string) bool {
	var named, actual syscall.Stat_t
	return syscall.Stat(dir, &named) == nil && syscall.Stat("/proc/"+strconv.Itoa(sh.process.PID)+"/cwd", &actual) == nil &&
		named.Dev == actual.Dev && named.Ino == actual.Ino
}

// finish waits for the command, collects its output and state, and returns its status.
func (sh *shell) finish(cmd Command, nonce string) int {
	slow := time.NewTicker(patience)
	defer slow.Stop()
	sh.quiet = 0
	status, marked := sh.await(nonce, slow.C)
	if !sh.plain || !marked {
		fingerprint, savedBy := sh.readState(nonce)
		sh.spent = sh.spent || !marked || savedBy != nonce
		if !sh.spent && fingerprint != sh.pristine {
			sh.spent = true
			status = sh.runExitTrap(status)
		}
	}
	sh.out, sh.err = sh.out.release(), sh.err.release()
	if len(cmd.Stdin) > 0 {
		os.Remove(sh.dir + "/in")
	}
	return status
}

// runExitTrap ends the shell as a script would end, so that a trap which the
// command set runs now, and its output is the command's.
func (sh *shell) runExitTrap(status int) int {
	_, _ = fmt.Fprintf(sh.input, "\\trap - DEBUG ERR\n\\exec </dev/null >%[1]s/out 2>%[1]s/err; \\exit %d\n", Quote(sh.dir), status)
	sh.input.Close()
	return sh.process.Wait()
}

// close ends the shell and leaves its children running.
func (sh *shell) close() {
	if sh.process != nil {
		sh.table.Signal(sh.process, syscall.SIGKILL)
	}
	sh.out.Finish()
	sh.err.Finish()
	sh.input.Close()
	sh.script.Close()
	sh.saved.Close()
	os.RemoveAll(sh.dir)
}
