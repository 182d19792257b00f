package sandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"sync"
	"time"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/secret"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
)

// DefaultName is the sandbox that a call means when it names none.
const DefaultName = "default"

// Project is the sandboxes that belong to one project directory.
type Project struct {
	*Manager
	Dir string

	stateDir keeper.ProjectDir

	mu      sync.Mutex
	clients map[clientKey]*wire.Client
}

// Project returns the project at dir, which has been through config.Project.
func (m *Manager) Project(dir string) *Project {
	return &Project{
		Manager: m, Dir: dir, clients: map[clientKey]*wire.Client{},
		stateDir: keeper.ProjectDir(m.path("projects", fmt.Sprintf("%.8x", sha256.Sum256([]byte(dir))))),
	}
}

// Attend says, until it is closed, that a client is attached to the project.
func (p *Project) Attend(ctx context.Context) (io.Closer, error) {
	return hostfs.LockShared(ctx, p.stateDir.ClientsLock())
}

// StatePath returns a path in the project's own state folder.
func (p *Project) StatePath(names ...string) string {
	return filepath.Join(string(p.stateDir), filepath.Join(names...))
}

// secretStores has a *secret.Store for each project's folder, since a store remembers what it last read.
var secretStores sync.Map

// Secrets returns the project's secrets.
func (p *Project) Secrets() *secret.Store {
	store, ok := secretStores.Load(p.stateDir)
	if !ok {
		store, _ = secretStores.LoadOrStore(p.stateDir, secret.Open(string(p.stateDir)))
	}
	return store.(*secret.Store)
}

// Audit returns the project's log.
func (p *Project) Audit() *audit.Log { return audit.Open(string(p.stateDir)) }

func (p *Project) key(name string) state.Key { return state.Key{Project: p.Dir, Name: name} }

var validName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*$`) })

// CheckName refuses what cannot be a host name and a file's name everywhere.
func CheckName(name string) error {
	if len(name) > 63 || !validName().MatchString(name) {
		return fmt.Errorf("%.80q is not a sandbox name; use up to 63 lower-case letters, digits, - and _, starting with a letter or digit", name)
	}
	return nil
}

// lockName keeps other processes from starting, stopping or changing the sandbox.
func (p *Project) lockName(ctx context.Context, name string) (io.Closer, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	return hostfs.Lock(ctx, p.nameLock(name))
}

func (p *Project) nameLock(name string) string {
	return p.StatePath("names", name+".lock")
}

// ErrNoSandbox is wrapped when a call that never creates a sandbox finds none.
var ErrNoSandbox = errors.New("no such sandbox")

func noSandbox(name string) error {
	return fmt.Errorf("%w: %q; `list_all` shows this project's, and `exec` or `create` makes one", ErrNoSandbox, name)
}

// record returns the record of a sandbox that has not been destroyed.
func (p *Project) record(ctx context.Context, name string) (state.Sandbox, error) {
	record, err := state.Sandboxes.Read(ctx, p.store, p.key(name))
	if errors.Is(err, state.ErrNotFound) || record.Destroyed {
		return record, noSandbox(name)
	}
	return record, err
}

// Need says how far a call may go to reach its sandbox.
type Need int

const (
	// IfRunning fails with keeper.ErrNotRunning rather than start the sandbox.
	IfRunning Need = iota
	// IfExists starts a stopped sandbox.
	IfExists
	// Always creates the sandbox if need be.
	Always
)

type clientKey struct {
	name string
	need Need
}

// Caller reaches one sandbox, through whichever keeper it has at the time.
type Caller struct {
	project *Project
	key     clientKey
}

// Sandbox returns a Caller for the keeper's and the agent's operations.
func (p *Project) Sandbox(name string, need Need) Caller { return Caller{p, clientKey{name, need}} }

func (c Caller) client() *wire.Client {
	p := c.project
	p.mu.Lock()
	defer p.mu.Unlock()
	client := p.clients[c.key]
	if client == nil {
		client = wire.NewClient(func(ctx context.Context) (io.ReadWriteCloser, error) {
			return p.connect(ctx, c.key.name, c.key.need)
		})
		p.clients[c.key] = client
	}
	return client
}

// hangUp drops the connections to a sandbox whose keeper has gone.
func (p *Project) hangUp(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for need := IfRunning; need <= Always; need++ {
		if client := p.clients[clientKey{name, need}]; client != nil {
			client.Close()
			delete(p.clients, clientKey{name, need})
		}
	}
}

// Ready reaches the sandbox now, so that the next call spends no time on that.
func (c Caller) Ready(ctx context.Context) error {
	_, err := attempt(c, func(client *wire.Client) (wire.None, error) { return wire.None{}, client.Ready(ctx) })
	return err
}

// Call implements wire.Caller.
func (c Caller) Call(ctx context.Context, op string, request []byte) ([]byte, error) {
	return attempt(c, func(client *wire.Client) ([]byte, error) { return client.Call(ctx, op, request) })
}

// Open implements wire.Caller.
func (c Caller) Open(ctx context.Context, op string, request []byte) (*wire.Stream, error) {
	return attempt(c, func(client *wire.Client) (*wire.Stream, error) { return client.Open(ctx, op, request) })
}

// attempt repeats a call that a dead or stopping keeper never read.
func attempt[T any](c Caller, call func(*wire.Client) (T, error)) (res T, err error) {
	for try := range 5 {
		if res, err = call(c.client()); !errors.Is(err, wire.ErrUndelivered) {
			break
		}
		c.project.hangUp(c.key.name)
		time.Sleep(time.Duration(try) * 10 * time.Millisecond)
	}
	switch {
	case errors.Is(err, wire.ErrLost):
		err = keeper.ErrInterrupted
		fallthrough
	case errors.Is(err, ErrNoSandbox):
		c.project.hangUp(c.key.name)
	}
	return res, err
}
