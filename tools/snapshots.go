package tools

import (
	"context"
	"fmt"
	"time"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/state"
)

func imageTools() []Tool {
	return []Tool{
		Declare(Tool{Name: "snapshot", Effect: Destroys,
			Description: "Save a sandbox's files and variables under a name, before a risky step or to reuse a set-up."}, snapshotTool),
		Declare(Tool{Name: "restore", Effect: Destroys, OpenWorld: true,
			Description: "Restart a sandbox from a snapshot or image. The snapshot `previous` undoes a reset or restore."}, restoreTool),
		Declare(Tool{Name: "list_snapshots", Description: "List this project's snapshots, to find one to restore."}, listSnapshotsTool),
		Declare(Tool{Name: "delete_snapshot", Effect: Destroys, Idempotent: true, Description: "Delete a snapshot that is no longer needed, to free its space."}, deleteSnapshotTool),
		Declare(Tool{Name: "build_image", Effect: Destroys, OpenWorld: true,
			Description: "Build an image for create or restore from a Containerfile, with no Docker."}, buildImageTool),
	}
}

type snapshotInput struct {
	Name      string `arg:"snapshot_name"`
	Workspace bool   `arg:"workspace" default:"true"`
	Target
}

type snapshotEntry struct {
	Name      string    `json:"name"`
	Size      int64     `json:"size"` // without its base
	Workspace bool      `json:"workspace"`
	Sandbox   string    `json:"sandbox"`
	Image     string    `json:"image"`
	Created   time.Time `json:"created"`
}

func newSnapshotEntry(s state.Snapshot) snapshotEntry {
	return snapshotEntry{s.Name, s.Size, s.HasWorkspace, s.Sandbox, s.Image, s.Created}
}

func (e snapshotEntry) Text() string {
	with := "without"
	if e.Workspace {
		with = "with"
	}
	return fmt.Sprintf("%s (%v): sandbox %s on %s, %s its workspace, at %s", e.Name, config.Size(e.Size), e.Sandbox, e.Image, with, e.Created.Format(time.RFC3339))
}

type snapshotOutput struct{ snapshotEntry }

func (o snapshotOutput) Text() string { return "Saved " + o.snapshotEntry.Text() + "." }

func snapshotTool(ctx context.Context, s *Service, in snapshotInput) (snapshotOutput, error) {
	snapshot, err := s.Snapshot(ctx, in.Sandbox, in.Name, in.Workspace)
	return snapshotOutput{newSnapshotEntry(snapshot)}, err
}

type restoreInput struct {
	Name      string `arg:"snapshot_name"`
	Workspace bool   `arg:"workspace" default:"" about:"Replace /workspace too"`
	Target
}

type restoreOutput struct {
	Name              string `json:"name"`
	Image             string `json:"image"`
	WorkspaceRestored bool   `json:"workspace_restored"`
	from              string
}

func (o restoreOutput) Text() string {
	if o.WorkspaceRestored {
		return fmt.Sprintf("Restored %s from %s, with its /workspace.", o.Name, o.from)
	}
	return fmt.Sprintf("Restored %s from %s; /workspace was left alone.", o.Name, o.from)
}

func restoreTool(ctx context.Context, s *Service, in restoreInput) (restoreOutput, error) {
	res, err := s.Restore(ctx, in.Sandbox, in.Name, in.Workspace)
	if err == nil && res.HasWorkspace && !in.Workspace {
		notes.Addf(ctx, "The snapshot has a /workspace too, which was not restored; workspace=true replaces the sandbox's with it.")
	}
	notePrevious(ctx, res.KeptPrevious, in.Workspace)
	return restoreOutput{in.Sandbox, res.Image, in.Workspace, in.Name}, err
}

// notePrevious says how to undo a reset or a restore.
func notePrevious(ctx context.Context, kept, withWorkspace bool) {
	if !kept {
		return
	}
	arguments := "snapshot_name=" + sandbox.Previous
	if withWorkspace {
		arguments += " and workspace=true"
	}
	notes.Addf(ctx, "To undo this, call `restore` with %s, before the project's next reset or restore.", arguments)
}

type snapshotsOutput struct {
	Snapshots []snapshotEntry `json:"snapshots"`
}

func (o snapshotsOutput) Text() string { return lines(o.Snapshots, "No snapshots.") }

func listSnapshotsTool(ctx context.Context, s *Service, _ struct{}) (snapshotsOutput, error) {
	snapshots, err := s.Snapshots(ctx)
	out := snapshotsOutput{Snapshots: []snapshotEntry{}}
	for _, snapshot := range snapshots {
		out.Snapshots = append(out.Snapshots, newSnapshotEntry(snapshot))
	}
	return out, err
}

type deleteSnapshotInput struct {
	Name string `arg:"snapshot_name"`
}

type deleteSnapshotOutput struct {
	Name  string `json:"name"`
	Freed int64  `json:"freed"`
}

func (o deleteSnapshotOutput) Text() string {
	return fmt.Sprintf("Deleted %s, freeing %v. A sandbox that runs it keeps it.", o.Name, config.Size(o.Freed))
}

func deleteSnapshotTool(ctx context.Context, s *Service, in deleteSnapshotInput) (deleteSnapshotOutput, error) {
	freed, err := s.DeleteSnapshot(ctx, in.Name)
	return deleteSnapshotOutput{in.Name, freed}, err
}
