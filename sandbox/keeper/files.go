package keeper

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/internal/transfer"
	"sandbox-mcp/internal/undo"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/state"
)

// What a keeper answers about the host's files. It does the work itself, so that their bytes pass through no other process.
const (
	Upload    LongOp[transfer.UploadRequest, transfer.Result]   = "upload"
	Download  LongOp[transfer.DownloadRequest, transfer.Result] = "download"
	Apply     LongOp[transfer.ApplyRequest, transfer.Result]    = "apply"
	StartSync LongOp[transfer.UploadRequest, SyncResult]        = "start-sync"
	// StopSync takes the sync's ID, and gives the files that it has sent since the sandbox started.
	StopSync wire.Op[string, int] = "stop-sync"

	Diff wire.Op[transfer.DiffRequest, clip.Output] = "diff"
	// PeekDiff is Diff for an onlooker.
	PeekDiff wire.Op[transfer.DiffRequest, clip.Output] = "peek-diff"
	// Unapplied lists what Apply would carry.
	Unapplied wire.Op[wire.None, transfer.Items] = "unapplied"
)

// SyncResult is a sync's first pass.
type SyncResult struct {
	transfer.Result
	ID string
}

// Undo returns the store of what the project's tools have replaced on the host.
func (p ProjectDir) Undo() undo.Store { return undo.Store(filepath.Join(string(p), "undo")) }

type files struct {
	workspace atomic.Pointer[transfer.Workspace] // nil until the keeper is adopted

	mu    sync.Mutex // held while a sync starts or stops
	syncs []state.Sync
}

func (k *keeper) fileRoutes(m *wire.Mux) {
	Upload.handle(k, m, k.upload)
	Download.handle(k, m, k.download)
	Apply.handle(k, m, k.apply)
	StartSync.handle(k, m, k.startSync)
	StopSync.Handle(m, tracked(k, false, k.stopSync))
	diff := func(ctx context.Context, req transfer.DiffRequest) (clip.Output, error) {
		return k.workspace().Diff(ctx, req)
	}
	Diff.Handle(m, tracked(k, true, diff))
	PeekDiff.Handle(m, tracked(k, false, diff))
	Unapplied.Handle(m, tracked(k, true, func(ctx context.Context, _ wire.None) (transfer.Items, error) { return k.workspace().Changed(ctx) }))
	m.Handle(string(wire.StatPath), tracked(k, true, k.relay(string(wire.StatPath))))
}

func (k *keeper) workspace() *transfer.Workspace { return k.files.workspace.Load() }

// openWorkspace takes up the recorded syncs.
func (k *keeper) openWorkspace(ctx context.Context, syncs []state.Sync) {
	id := k.identity
	w := transfer.NewWorkspace(transfer.Options{
		Name: id.Key.Name, Project: id.Key.Project, Guest: k.guest, Dir: string(k.dir), Disk: k.plan.Spec.Disk, Undo: id.ProjectDir.Undo(),
	})
	if k.files.syncs = syncs; len(syncs) > 0 {
		os.RemoveAll(k.dir.file(transfer.MarkersFolder))
	}
	for _, record := range syncs {
		w.ResumeSync(ctx, k.syncOf(record, id.Guard))
	}
	k.files.workspace.Store(w)
}

func (k *keeper) closeWorkspace() {
	if w := k.workspace(); w != nil {
		w.Close()
	}
}

// holdWorkspace keeps syncs and transfers waiting until release.
func (k *keeper) holdWorkspace(ctx context.Context) (release func(), _ error) {
	if w := k.workspace(); w != nil {
		return w.Hold(ctx)
	}
	return func() {}, nil
}

// settleSyncs lets a call see every save that came before it.
func (k *keeper) settleSyncs(ctx context.Context) error {
	if w := k.workspace(); w != nil {
		return w.Settle(ctx)
	}
	return nil
}

// adviseOnFiles follows a command in a sandbox that someone may want the project in.
func (k *keeper) adviseOnFiles(ctx context.Context, req ExecRequest, res wire.ExecResult) {
	if w := k.workspace(); w != nil && req.Kind == "" && !k.identity.disposable() {
		w.Advise(ctx, req.Script, res.ExitCode != 0)
	}
}

func (k *keeper) auditFiles(ctx context.Context, subject string, started time.Time, res transfer.Result, err error) {
	if len(res.Needs) == 0 {
		detail := fmt.Sprintf("%s, %s, %d skipped", plural.Of(res.Files+res.Applied.Count, "file"), plural.Of(res.Conflicts.Count, "conflict"), res.Skipped.Count)
		k.record(ctx, audit.Event{Kind: audit.Files, Subject: subject, Detail: detail}, started, err)
	}
}

func (k *keeper) upload(ctx context.Context, req transfer.UploadRequest) (transfer.Result, error) {
	started := time.Now()
	res, err := k.workspace().Upload(ctx, req)
	k.auditFiles(ctx, "upload "+req.From.Path+" to "+req.To, started, res, err)
	return res, err
}

func (k *keeper) download(ctx context.Context, req transfer.DownloadRequest) (transfer.Result, error) {
	started := time.Now()
	res, err := k.workspace().Download(ctx, req)
	k.auditFiles(ctx, "download "+req.From+" to "+req.To.Path, started, res, err)
	return res, err
}

func (k *keeper) apply(ctx context.Context, req transfer.ApplyRequest) (transfer.Result, error) {
	started := time.Now()
	res, err := k.workspace().Apply(ctx, req)
	k.auditFiles(ctx, strings.TrimSpace("apply "+res.Applied.Names()), started, res, err)
	return res, err
}

func (k *keeper) standingPaths() []string {
	paths, _ := state.Approved(context.Background(), k.store, k.identity.Key.Project, state.PathApproval) // what cannot be read allows nothing
	return paths
}

func (k *keeper) syncOf(record state.Sync, guard hostpath.Guard) transfer.Sync {
	guard.Approved = record.Approved
	return transfer.Sync{
		ID: record.ID, Host: record.Host, To: record.Guest, Exclude: record.Exclude, Include: record.Include,
		Guard: func() hostpath.Guard { return guard.With(k.standingPaths()...) },
	}
}

func (k *keeper) startSync(ctx context.Context, req transfer.UploadRequest) (res SyncResult, err error) {
	k.files.mu.Lock()
	defer k.files.mu.Unlock()
	started, standing := time.Now(), k.standingPaths()
	record := state.Sync{
		ID: "sync-" + strings.ToLower(rand.Text()[:6]), Host: req.From.Path, Guest: transfer.GuestPath(req.To), Exclude: req.Exclude, Include: req.Include,
		Approved: slices.DeleteFunc(req.From.Guard.Approved, func(path string) bool { return slices.Contains(standing, path) }),
	}
	others := slices.Clone(k.files.syncs)
	if i := slices.IndexFunc(others, func(s state.Sync) bool { return s.Guest == record.Guest }); i >= 0 {
		if others[i].Host != record.Host {
			return res, fmt.Errorf("%s already follows %s, as %s; `sync_stop` that, or give another sandbox_dir", record.Guest, others[i].Host, others[i].ID)
		}
		record.ID = others[i].ID
		others = slices.Delete(others, i, i+1)
	}
	res.ID = record.ID
	if res.Result, err = k.workspace().StartSync(ctx, k.syncOf(record, req.From.Guard)); err == nil && len(res.Needs) == 0 {
		if err = k.saveSyncs(ctx, append(others, record)); err != nil {
			k.workspace().StopSync(record.ID)
		}
	}
	k.auditFiles(ctx, "sync "+record.Host+" to "+record.Guest, started, res.Result, err)
	return res, err
}

// stopSync sends the last saves first, unless the sandbox cannot take them now.
func (k *keeper) stopSync(ctx context.Context, id string) (int, error) {
	k.files.mu.Lock()
	defer k.files.mu.Unlock()
	patience, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_ = k.workspace().Settle(patience)
	if err := k.saveSyncs(ctx, slices.DeleteFunc(slices.Clone(k.files.syncs), func(s state.Sync) bool { return s.ID == id })); err != nil {
		return 0, err
	}
	return k.workspace().StopSync(id), nil
}

// saveSyncs needs files.mu.
func (k *keeper) saveSyncs(ctx context.Context, syncs []state.Sync) error {
	err := state.Sandboxes.Change(context.WithoutCancel(ctx), k.store, k.identity.Key, func(record *state.Sandbox) { record.Syncs = syncs })
	if err == nil {
		k.files.syncs = syncs
	}
	return err
}
