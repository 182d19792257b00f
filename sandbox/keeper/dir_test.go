package keeper

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/wire"
)

// otherRelease answers on a folder's socket as a keeper of another protocol
// does. It has types of its own, since these two operations may never change form.
func otherRelease(t *testing.T, protocol int, busy bool) (_ Dir, stopped *atomic.Bool) {
	dir, m := Dir(t.TempDir()), wire.NewMux()
	stopped = new(atomic.Bool)
	wire.Op[wire.None, map[string]int]("attach").Handle(m, func(context.Context, wire.None) (map[string]int, error) {
		return map[string]int{"Protocol": protocol}, nil
	})
	wire.Op[map[string]bool, bool]("stop").Handle(m, func(_ context.Context, req map[string]bool) (bool, error) {
		stopped.Store(!busy || !req["OnlyIfIdle"])
		return stopped.Load(), nil
	})
	listener, err := hostfs.Listen(dir.socket())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
			go m.Serve(t.Context(), c)
		}
	}()
	return dir, stopped
}

func TestAttachingAcrossReleases(t *testing.T) {
	for name, c := range map[string]struct {
		protocol       int
		busy, replaced bool
		says           string
	}{
		"older and idle": {protocol: wire.Protocol - 1, replaced: true},
		"older and busy": {protocol: wire.Protocol - 1, busy: true, says: "`sandbox-mcp stop`"},
		"newer":          {protocol: wire.Protocol + 1, says: "upgrade this one"},
	} {
		dir, stopped := otherRelease(t, c.protocol, c.busy)
		_, err := dir.Attach(t.Context(), &Identity{})
		// ErrNotRunning is what has the caller start a keeper of its own.
		if err == nil || errors.Is(err, ErrNotRunning) != c.replaced || stopped.Load() != c.replaced || !strings.Contains(err.Error(), c.says) {
			t.Errorf("a keeper that is %s gave %v, and stopped: %t", name, err, stopped.Load())
		}
	}
}

func TestAKeeperIsNotAdoptedByAnotherRelease(t *testing.T) {
	k := &keeper{booted: make(chan struct{}), bootErr: errors.New("it went on to attach")}
	close(k.booted)
	res, err := k.attach(t.Context(), attachRequest{Protocol: wire.Protocol + 1, Identity: &Identity{}})
	if err != nil || res.Protocol != wire.Protocol {
		t.Errorf("got %+v, %v", res, err)
	}
}
