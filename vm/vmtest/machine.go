package vmtest

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
)

func (g Guest) number(t *testing.T, script string) int64 {
	t.Helper()
	n, err := strconv.ParseInt(g.Sh(t, script), 10, 64)
	testkit.Check(t, err)
	return n
}

// testLoopback ignores links that are down, as some kernels give every namespace idle tunnels.
func testLoopback(t *testing.T, g Guest) {
	equal(t, "links that are up", g.Sh(t, `ip -o link | awk '/[<,]UP[,>]/ { print $2 }'`), "lo:")
	equal(t, "network cards", g.Sh(t, `ip -o link | awk '/link.ether/ && $2 !~ /^(gretap|erspan)0/'`), "")
	equal(t, "routes that leave loopback", g.Sh(t, "ip route | awk '!/ dev lo /'"), "")
}

// checkClock allows for any delay in setting or reading the clock that is short of a hang.
func checkClock(t *testing.T, g Guest, want time.Time) {
	t.Helper()
	if got := time.Unix(g.number(t, "date +%s"), 0); got.Sub(want).Abs() > testkit.Patience {
		t.Errorf("the guest's clock says %v, want %v", got, want)
	}
}

func testClock(t *testing.T, g Guest) { checkClock(t, g, time.Now()) }

func testSetClock(t *testing.T, g Guest) {
	for _, now := range []time.Time{time.Now().AddDate(1, 0, 0), time.Now()} {
		call(t, g, wire.SetClock, now)
		checkClock(t, g, now)
	}
}

// checkSize allows for what the kernel and the file system keep for themselves.
func checkSize(t *testing.T, g Guest, spec vm.Spec) {
	t.Helper()
	equal(t, "CPUs", g.number(t, "nproc"), int64(spec.CPUs))
	for script, want := range map[string]int64{
		`awk '/MemTotal/ { print $2 }' /proc/meminfo`:    spec.Memory,
		`df -kP / | awk 'NR == 2 { print $2 }'`:          spec.Disk,
		`df -kP /workspace | awk 'NR == 2 { print $2 }'`: spec.Disk,
	} {
		if got := g.number(t, script) << 10; got > want || got < want*2/3 {
			t.Errorf("%s: %d MiB, want nearly %d", script, got>>20, want>>20)
		}
	}
}

func testPause(t *testing.T, g Guest, pauser vm.Pauser) {
	g.Sh(t, "unexported=kept")
	testkit.Check(t, pauser.Pause())
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if _, err := wire.Jobs.Call(ctx, g, wire.None{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a call to a paused machine gave %v, want no answer", err)
	}
	testkit.Check(t, pauser.Resume())
	equal(t, "the shell's memory", g.Sh(t, "echo $unexported"), "kept")
}

func testStop(t *testing.T, g Guest) {
	g.Machine.Stop()
	g.Machine.Stop()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	if _, err := wire.Jobs.Call(ctx, g, wire.None{}); !errors.Is(err, wire.ErrUndelivered) && !errors.Is(err, wire.ErrLost) {
		t.Errorf("a call to a stopped machine gave %v, want a broken link", err)
	}
}
