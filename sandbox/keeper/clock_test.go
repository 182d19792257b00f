package keeper

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheGuestsClockIsSetOnceAfterSleep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var slept atomic.Int64
		wall := func() time.Time { return time.Now().Add(time.Duration(slept.Load())) }
		settings := make(chan time.Time, 100)
		go onClockJump(ctx, wall, func(now time.Time) { settings <- now })

		time.Sleep(time.Minute + time.Millisecond)
		slept.Store(int64(time.Hour))
		woke := wall()
		time.Sleep(time.Minute)
		cancel()
		time.Sleep(time.Minute)

		if len(settings) != 1 {
			t.Fatalf("the clock was set %d times, want once", len(settings))
		}
		if late := (<-settings).Sub(woke); late < 0 || late > time.Second {
			t.Errorf("the clock was set to %v after waking", late)
		}
	})
}
