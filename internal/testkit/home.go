package testkit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"sandbox-mcp/internal/hostfs"
)

// OrdinaryID is the user and group that root's tests drop to.
const OrdinaryID = 65534

// Options describe a [Home].
type Options struct {
	// Config is the text of the settings file. If it is empty there is no file.
	Config string
	// Ordinary runs the program without privileges, as it runs anyway unless the tests are root.
	Ordinary bool
	// Bare gives the program only a short PATH and a very long HOME with a space in it.
	Bare bool
}

// Settings returns the first lines of a settings file: small sandboxes and no spares.
func Settings(isolation, image string) string {
	return fmt.Sprintf("isolation = %q\nimage = %q\ncpus = 2\nmemory = \"512M\"\npool = 0\n", isolation, image)
}

// Home is a private installation of the program, seen from one project.
// Only its downloads are shared, through [Cache].
type Home struct {
	Dir      string // holds everything, and is SANDBOX_MCP_HOME unless the home is bare
	UserHome string // HOME
	Project  string // the working directory

	binary string
	config string // the text of the settings file
	flags  []string
	env    []string
	user   *syscall.Credential // nil for the current one
}

// NewHome makes a home. The caller must Close it.
func NewHome(o Options) (*Home, error) {
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("%w Linux, which these tests need", ErrMissing)
	}
	binary, err := Binary()
	if err != nil {
		return nil, err
	}
	h, uid := &Home{binary: binary, config: o.Config}, os.Getuid()
	if o.Ordinary && uid == 0 {
		h.user, uid = &syscall.Credential{Uid: OrdinaryID, Gid: OrdinaryID}, OrdinaryID
	}
	cache, err := Cache(uid)
	if err != nil {
		return nil, err
	}
	if h.Dir, err = os.MkdirTemp("", "sandbox-mcp-home-"); err != nil {
		return nil, err
	}
	if err := h.furnish(o, cache); err != nil {
		return nil, errors.Join(err, os.RemoveAll(h.Dir))
	}
	return h, nil
}

func (h *Home) furnish(o Options, cache string) error {
	h.Project = filepath.Join(h.Dir, "project")
	h.UserHome = filepath.Join(h.Dir, "user")
	config := filepath.Join(h.Dir, "config.toml")
	h.env = append(inherited(), "SANDBOX_MCP_HOME="+h.Dir, "SANDBOX_MCP_CACHE="+cache)
	if o.Bare {
		h.UserHome += " with a " + strings.Repeat("very ", 40) + "long name"
		config = filepath.Join(h.UserHome, ".config", "sandbox-mcp", "config.toml")
		h.env = []string{"PATH=/usr/bin:/bin"}
	}
	h.env = append(h.env, "HOME="+h.UserHome)

	downloads := filepath.Join(h.UserHome, ".cache")
	err := errors.Join(os.Mkdir(h.Project, 0o700), os.MkdirAll(downloads, 0o700), os.MkdirAll(filepath.Dir(config), 0o700))
	if o.Bare {
		err = errors.Join(err, os.Symlink(cache, filepath.Join(downloads, "sandbox-mcp")))
	}
	if o.Config != "" {
		err = errors.Join(err, os.WriteFile(config, []byte(o.Config), 0o600))
	}
	return errors.Join(err, h.handOver(h.Dir))
}

// needed matches the variables for finding programs, and for fetching a kernel
// and packages: proxies, certificate authorities and mirrors.
var needed = regexp.MustCompile(`(?i)^(PATH|(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|\w+_CA_BUNDLE|NODE_EXTRA_CA_CERTS|` +
	`NPM_CONFIG_(REGISTRY|CAFILE)|PIP_(CERT|(EXTRA_)?INDEX_URL)|GOPROXY)=`)

func inherited() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return !needed.MatchString(variable) })
}

// handOver gives the tree at dir to the home's user.
func (h *Home) handOver(dir string) error {
	if h.user == nil {
		return nil
	}
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, OrdinaryID, OrdinaryID))
	})
}

// With returns the same home with more KEY=VALUE variables in its environment.
func (h *Home) With(env ...string) *Home {
	other := *h
	other.env = slices.Concat(h.env, env)
	return &other
}

// WithTables returns the same home with more TOML tables at the end of its settings.
func (h *Home) WithTables(tables string) (*Home, error) {
	dir, err := os.MkdirTemp(h.Dir, "settings-")
	if err != nil {
		return nil, err
	}
	other, path := *h, filepath.Join(dir, "config.toml")
	other.config, other.flags = h.config+"\n"+tables, []string{"--config=" + path}
	return &other, errors.Join(os.WriteFile(path, []byte(other.config), 0o600), h.handOver(dir))
}

// NewProject returns the same home seen from a new project: the same images, and no sandboxes.
func (h *Home) NewProject() (*Home, error) {
	dir, err := os.MkdirTemp(h.Dir, "project-")
	if err != nil {
		return nil, err
	}
	other := *h
	other.Project = dir
	return &other, h.handOver(dir)
}

// Command returns the program with args, to run in a process group of its own.
// With no args it is the server.
func (h *Home) Command(args ...string) *exec.Cmd { return h.command(context.Background(), args) }

func (h *Home) command(ctx context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, h.binary, slices.Concat(h.flags, args)...)
	cmd.Dir, cmd.Env = h.Project, slices.Clone(h.env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: h.user}
	cmd.WaitDelay = Patience // a keeper that holds on to the output must not hang the test
	return cmd
}

// Run runs the command line and returns its standard output. An error holds the standard error.
func (h *Home) Run(args ...string) (string, error) { return h.Feed("", args...) }

// Feed is Run with standard input.
func (h *Home) Feed(input string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	cmd := h.command(ctx, args)
	if input != "" {
		cmd.Stdin = strings.NewReader(input)
	}
	return output(cmd)
}

// Warm has a server run one command and stops again. It waits as long as the
// first use of a home may take: a kernel, a pull and an unpacking in emulation.
func (h *Home) Warm() error {
	const limit = 10 * time.Minute
	client, err := Connect(h.With("SANDBOX_MCP_REPLY_WITHIN=" + limit.String()).Command())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	_, err = Succeeded(client.Call(ctx, "exec", Args{"command": "true"}))
	return errors.Join(err, client.Close(), h.Stop())
}

// Stop runs `stop --all` and waits for every process of the home to end. Any
// that remain are killed and reported. Close the servers first.
func (h *Home) Stop() error {
	var started []Process
	for _, keeper := range h.Keepers() {
		started = append(started, keeper.Tree()...)
	}
	if len(started) == 0 {
		return nil
	}
	_, err := h.Run("stop", "--all")
	leaked := AwaitEnd(append(started, h.Keepers()...))
	if leaked != nil {
		for _, p := range append(started, h.Keepers()...) {
			p.Kill()
		}
	}
	return errors.Join(err, leaked)
}

// Close is Stop, and removes the home.
func (h *Home) Close() error { return errors.Join(h.Stop(), hostfs.RemoveAll(h.Dir)) }

// Keepers returns the running keepers of all the home's projects, spares included.
func (h *Home) Keepers() []Process {
	return slices.DeleteFunc(processes(), func(p Process) bool {
		return len(p.Args) < 3 || p.Args[1] != "keeper" || !strings.HasPrefix(p.Args[2], h.Dir+"/")
	})
}
