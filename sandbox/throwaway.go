package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"sandbox-mcp/internal/artifact"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
)

const maxQueuedRuns = 1000

// runQueue lets throwaways start in the order that they were asked for.
type runQueue struct {
	once    sync.Once
	waiting *semaphore.Weighted
	running *semaphore.Weighted
	front   *semaphore.Weighted // held while waiting for room on the host

	ahead     ahead
	described sync.Once // the first run says what its sandbox is like
}

// enter waits for a turn. The caller calls leave at its end.
func (q *runQueue) enter(ctx context.Context, atOnce int) (leave func(), _ error) {
	q.once.Do(func() {
		q.waiting, q.running, q.front = semaphore.NewWeighted(maxQueuedRuns), semaphore.NewWeighted(int64(atOnce)), semaphore.NewWeighted(1)
	})
	if !q.waiting.TryAcquire(1) {
		return nil, fmt.Errorf("%d runs are waiting, which is the limit; try again when they are done", maxQueuedRuns)
	}
	defer q.waiting.Release(1)
	if !q.running.TryAcquire(1) {
		progress.Step(ctx, "Waiting for earlier runs")
		if err := q.running.Acquire(ctx, 1); err != nil {
			return nil, err
		}
	}
	return func() { q.running.Release(1) }, nil
}

// Throwaway gives use a new sandbox, for one call at a time. The sandbox has no
// record, and ends with its files when use returns or this process dies.
func (p *Project) Throwaway(ctx context.Context, image string, use func(wire.Caller) error) error {
	leave, err := p.runs.enter(ctx, p.Config.Limit.Runs)
	if err != nil {
		return err
	}
	defer leave()
	if err := p.store.Check(ctx); err != nil {
		return err
	}
	record, hold, err := p.newRecord(ctx, "run-"+newID()[:6], Request{Image: image}, state.Sandbox{})
	if err != nil {
		return err
	}
	defer hold.Close()
	plan, info, err := p.plan(ctx, record)
	if err != nil {
		return err
	}
	c, lease, err := p.startThrowaway(ctx, record, plan)
	if err != nil {
		return fmt.Errorf("start a sandbox: %w", err)
	}
	defer lease.Close()
	defer c.Close()
	p.runs.described.Do(func() { notes.Addf(ctx, "Each run gets a new sandbox: %s", describe(plan.Driver, record.Image, info)) })
	return explainLoss(use(wire.Over(c)))
}

func (p *Project) startThrowaway(ctx context.Context, record state.Sandbox, plan keeper.Plan) (io.ReadWriteCloser, io.Closer, error) {
	identity := p.identity(record)
	identity.Throwaway, identity.IdleTTL = true, neverIdle
	defer p.pool.refill()
	b, seat, err := p.admitInTurn(ctx, plan)
	if err != nil {
		return nil, nil, err
	}
	defer seat.Close()
	select {
	case <-b.ready:
	case <-ctx.Done():
		go b.drop()
		return nil, nil, context.Cause(ctx)
	}
	if b.lease != nil {
		c, err := b.dir.Attach(ctx, identity)
		if err == nil {
			return c, b.lease, nil
		}
		if b.drop(); !errors.Is(err, keeper.ErrNotRunning) {
			return nil, nil, err
		}
	}
	record.ID = b.id
	if err := p.dir(b.id).MarkUnused(); err != nil {
		return nil, nil, err
	}
	if err := p.readyVolumes(ctx, record, plan); err != nil {
		return nil, nil, err
	}
	return p.dir(b.id).Start(ctx, plan, identity)
}

// admitInTurn waits for as long as other runs take up the host's room.
func (p *Project) admitInTurn(ctx context.Context, plan keeper.Plan) (*boot, io.Closer, error) {
	if err := p.runs.front.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	defer p.runs.front.Release(1)
	b := p.bootForRun(plan)
	seat, err := p.admitBy(ctx, b.id, plan, time.Now().Add(neverIdle))
	if err != nil {
		go b.drop()
	}
	return b, seat, err
}

// explainLoss words the end of a sandbox that nothing starts again.
func explainLoss(err error) error {
	if errors.Is(err, wire.ErrLost) || errors.Is(err, wire.ErrUndelivered) {
		return keeper.ErrVanished
	}
	return err
}

func (m *Manager) artifactStore() artifact.Store { return artifact.Store{Dir: m.path("artifacts")} }

// Artifacts returns the files that the project's runs made.
func (p *Project) Artifacts() artifact.Store {
	store := p.artifactStore()
	store.Project = p.Dir
	return store
}
