package keeper

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/portfwd"
	"sandbox-mcp/state"
	"sandbox-mcp/vm/drivers"
)

const maxForwards = 64

type forward struct {
	port int // the guest's
	*portfwd.Forward
}

// forwards is the open forwards, oldest first.
type forwards struct {
	mu     sync.Mutex
	open   []forward
	closed bool // so open no longer says what to record
}

func (f *forwards) list() []state.Forward {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.listLocked()
}

func (f *forwards) listLocked() (list []state.Forward) {
	for _, open := range f.open {
		list = append(list, state.Forward{Port: open.port, HostPort: open.Port})
	}
	return list
}

func (f *forwards) closeAll() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, open := range f.open {
		open.Close()
	}
	f.open, f.closed = nil, true
}

// listen takes the wanted port of the host or, if allowed and need be, a free one. It needs forwards.mu.
func (k *keeper) listen(want state.Forward, orAnother bool) (hostPort int, err error) {
	carry := func(c *net.TCPConn) {
		if s, err := wire.Connect.Open(context.Background(), k.guest, want.Port); err == nil {
			s.Join(c)
		}
	}
	if k.plan.Driver.Native() && want.HostPort == want.Port { // its server needs that port of the host itself
		if !orAnother {
			return 0, fmt.Errorf("this sandbox's servers listen on the host itself, so port %d is at http://localhost:%[1]d already; leave `host_port` out", want.Port)
		}
		want.HostPort = 0
	}
	listening, err := portfwd.Listen(want.HostPort, carry)
	if err != nil && orAnother {
		listening, err = portfwd.Listen(0, carry)
	}
	if err != nil {
		return 0, fmt.Errorf("forward port %d: %w", want.Port, err)
	}
	k.forwards.open = append(k.forwards.open, forward{want.Port, listening})
	return listening.Port, nil
}

// saveForwards needs forwards.mu.
func (k *keeper) saveForwards(ctx context.Context) error {
	if k.forwards.closed {
		return wire.ErrUndelivered // the next keeper takes the call
	}
	return state.Sandboxes.Change(context.WithoutCancel(ctx), k.store, k.identity.Key, func(record *state.Sandbox) {
		record.Forwards = k.forwards.listLocked()
	})
}

func (k *keeper) reopenForwards(ctx context.Context, recorded []state.Forward) {
	k.forwards.mu.Lock()
	defer k.forwards.mu.Unlock()
	moved := false
	for _, want := range recorded {
		if got, err := k.listen(want, true); err != nil {
			notes.Addf(ctx, "Could not %v.", err)
		} else if got != want.HostPort {
			notes.Addf(ctx, "Host port %d is now taken, so the sandbox's port %d is at http://localhost:%d instead.", want.HostPort, want.Port, got)
			moved = true
		}
	}
	if moved { // only now, or the record would lose the forwards that were not open yet
		if err := k.saveForwards(ctx); err != nil {
			notes.Addf(ctx, "That could not be saved: %v.", err)
		}
	}
}

func (k *keeper) expose(ctx context.Context, want state.Forward) (res ExposeResult, err error) {
	if runtime.GOOS == "darwin" && k.plan.Driver == drivers.Process { // Seatbelt cannot tell its ports from the host's
		return res, wire.NotNative("serve on a port under macOS")
	}
	if child := k.identity.Child; child != nil && !child.Forwards {
		return res, fmt.Errorf("sandbox %q is a child, whose ports cannot be forwarded; a person can set child_allow_port_forward in [spawn.%s]", k.identity.Key.Name, child.Root)
	}
	if res.Listening, err = wire.Listening.Call(ctx, k.guest, want.Port); err != nil {
		return res, err
	}
	f := &k.forwards
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, open := range f.open {
		if open.port == want.Port && (want.HostPort == 0 || want.HostPort == open.Port) {
			res.HostPort = open.Port
			return res, nil
		}
	}
	if len(f.open) == maxForwards {
		return res, fmt.Errorf("the sandbox has %d forwards, which is the limit; `unexpose` one first", maxForwards)
	}
	anyPort := want.HostPort == 0
	if anyPort {
		want.HostPort = want.Port
	}
	if res.HostPort, err = k.listen(want, anyPort); err != nil {
		return res, err
	}
	if err = k.saveForwards(ctx); err != nil {
		f.open[len(f.open)-1].Close()
		f.open = f.open[:len(f.open)-1]
	}
	return res, err
}

func (k *keeper) unexpose(ctx context.Context, hostPort int) (served int, _ error) {
	f := &k.forwards
	f.mu.Lock()
	defer f.mu.Unlock()
	if i := slices.IndexFunc(f.open, func(open forward) bool { return open.Port == hostPort }); i >= 0 {
		served = f.open[i].Close()
		f.open = slices.Delete(f.open, i, i+1)
	}
	return served, k.saveForwards(ctx)
}
