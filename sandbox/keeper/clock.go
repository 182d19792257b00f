package keeper

import (
	"context"
	"time"
)

// onClockJump calls jumped whenever the wall clock has not kept step with this
// process, as after the host has slept, until ctx ends.
func onClockJump(ctx context.Context, wall func() time.Time, jumped func(now time.Time)) {
	const every, tolerance = time.Second, 100 * time.Millisecond
	for ctx.Err() == nil {
		before := wall().Round(0) // without its monotonic reading, which sleep may stop
		time.Sleep(every)
		if now := wall().Round(0); (now.Sub(before) - every).Abs() > tolerance {
			jumped(now)
		}
	}
}
