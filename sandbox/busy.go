package sandbox

import (
	"context"
	"fmt"
	"time"

	"sandbox-mcp/state"
)

// busyPatience is how long ending a sandbox waits for a call that has its
// name's lock. That may be a snapshot, which lasts as long as the guest likes.
const busyPatience = 30 * time.Second

// interruptIfBusy stops the sandbox's keeper, and so the calls that wait on its
// guest, unless cancel is called in time.
func (p *Project) interruptIfBusy(ctx context.Context, name string) (cancel func() bool) {
	return time.AfterFunc(busyPatience, func() {
		if record, err := p.record(ctx, name); err == nil {
			p.dir(record.ID).Dismiss(ctx)
		}
	}).Stop
}

// changeUnlessBusy is change for work that drops files, which the other call may be saving.
func (p *Project) changeUnlessBusy(ctx context.Context, name string, work func(state.Sandbox) error) error {
	const patience = 4 * busyPatience
	waiting, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("another call, such as a snapshot, has had sandbox %q for %v; "+
		"wait for it, `kill` its job, or have a person run `sandbox-mcp stop %[1]s`", name, patience))
	defer cancel()
	return p.change(waiting, name, work)
}
