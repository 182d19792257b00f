package tools

import (
	"context"
	"fmt"
	"os"
	"path"
	"strings"

	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/internal/transfer"
	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/sandbox/keeper"
)

func transferTools() []Tool {
	return []Tool{
		Declare(Tool{Name: "upload", Effect: Destroys, Idempotent: true,
			Description: "Copy a file, or a folder's contents, from the user's machine once. Skips ignored files and secrets. For their project use sync_start."}, uploadTool),
		Declare(Tool{Name: "download", Effect: Destroys,
			Description: "Copy a file, or a folder's contents, to the user's machine. For edits to a project use apply."}, downloadTool),
		Declare(Tool{Name: "sync_start", Effect: Destroys, Idempotent: true,
			Description: "Call first to work on the user's project: copies it in and keeps sending their saves. The sandbox's own changes are kept."}, syncStartTool),
		Declare(Tool{Name: "sync_stop", Effect: Adds, Description: "End a sync, so that the user's saves stop arriving. The files stay."}, syncStopTool),
		Declare(Tool{Name: "diff", Effect: Reads,
			Description: "Show what changed in the sandbox since upload or sync. Review it before apply."}, diffTool),
		Declare(Tool{Name: "apply", Effect: Destroys,
			Description: "When the work is done, write the changes that diff shows to the user's files, apart from conflicts."}, applyTool),
	}
}

type transferOutput struct {
	JobID     string   `json:"job_id,omitempty"`
	Path      string   `json:"path"`
	Files     int      `json:"files"`
	Bytes     int64    `json:"bytes"`
	SHA256    string   `json:"sha256,omitempty"`
	Skipped   []string `json:"skipped"`
	Conflicts []string `json:"conflicts,omitempty"`
	listing
}

func (o transferOutput) Text() string {
	text := fmt.Sprintf("Copied %s (%s) to %s.", plural.Of(o.Files, "file"), plural.Of(o.Bytes, "byte"), o.Path)
	if o.SHA256 != "" {
		text += " SHA-256: " + o.SHA256
	}
	if o.JobID != "" {
		text += " Saves on the host now follow, until `sync_stop` with job_id " + o.JobID + "."
	}
	return text + o.lines
}

func (s *Service) transferred(ctx context.Context, res transfer.Result) transferOutput {
	out := transferOutput{Path: res.Path, Files: res.Files, Bytes: res.Bytes, SHA256: res.SHA256, listing: s.newListing()}
	if out.Conflicts = out.list(ctx, "Conflicts, left as the sandbox has them", res.Conflicts); res.Conflicts.Count > 0 {
		notes.Addf(ctx, "%s", transfer.Resolving)
	}
	out.Skipped = out.list(ctx, "Left out", res.Skipped)
	s.adviseOnHost(ctx, res)
	return out
}

type uploadInput struct {
	LocalPath   string `arg:"local_path"`
	SandboxPath string `arg:"sandbox_path" default:"/workspace"`
	filterInput
	Target
}

type filterInput struct {
	Exclude []string `arg:"exclude" default:"" about:"gitignore patterns"`
	Include []string `arg:"include" default:"" about:"Overrides skips"`
}

// sendWith guards a host path and calls send, again if it turns out that secret files need approval.
func (s *Service) sendWith(ctx context.Context, from, to, box string, filter filterInput, purpose string, send func(wire.Caller, transfer.UploadRequest) (transfer.Result, error)) (res transfer.Result, err error) {
	const maxPatterns = 1000
	if len(filter.Exclude)+len(filter.Include) > maxPatterns {
		return res, fmt.Errorf("`exclude` and `include` have over %d patterns, which is the limit; use wildcards, or a .gitignore", maxPatterns)
	}
	req := transfer.UploadRequest{To: to, Exclude: filter.Exclude, Include: filter.Include}
	purpose = fmt.Sprintf("%s the sandbox %.80q", purpose, box)
	if req.From, err = s.grantHostPath(ctx, from, hostpath.Read, purpose); err != nil {
		return res, err
	}
	place, err := req.From.Open() // a wrong path should make no sandbox
	if err != nil {
		return res, err
	}
	place.Close()
	return s.withApproval(ctx, &req.From.Guard, hostpath.Read, purpose, func() (transfer.Result, error) {
		return send(s.Sandbox(box, sandbox.Always), req)
	})
}

func uploadTool(ctx context.Context, s *Service, in uploadInput) (out transferOutput, err error) {
	res, err := s.sendWith(ctx, in.LocalPath, in.SandboxPath, in.Sandbox, in.filterInput, "to copy it into",
		func(box wire.Caller, req transfer.UploadRequest) (transfer.Result, error) {
			return keeper.Upload.Call(ctx, box, req)
		})
	if err != nil {
		return out, err
	}
	return s.transferred(ctx, res), nil
}

type syncStartInput struct {
	LocalDir   string `arg:"local_dir" about:"On the user's machine; . is the project"`
	SandboxDir string `arg:"sandbox_dir" default:"/workspace"`
	filterInput
	Target
}

func syncStartTool(ctx context.Context, s *Service, in syncStartInput) (out transferOutput, err error) {
	var id string
	res, err := s.sendWith(ctx, in.LocalDir, in.SandboxDir, in.Sandbox, in.filterInput, "to keep copying it, until the sync is stopped, into",
		func(box wire.Caller, req transfer.UploadRequest) (transfer.Result, error) {
			res, err := keeper.StartSync.Call(ctx, box, req)
			id = res.ID
			return res.Result, err
		})
	if err != nil {
		return out, err
	}
	out = s.transferred(ctx, res)
	out.JobID = id
	return out, nil
}

type syncStopInput struct {
	JobID string `arg:"job_id"`
}

type syncStopOutput struct {
	Files int `json:"files"`
}

func (o syncStopOutput) Text() string {
	return fmt.Sprintf("The sync has ended. It had sent %s since its sandbox started.", plural.Of(o.Files, "file"))
}

func syncStopTool(ctx context.Context, s *Service, in syncStopInput) (syncStopOutput, error) {
	files, err := s.StopSync(ctx, in.JobID)
	return syncStopOutput{files}, err
}

type downloadInput struct {
	SandboxPath string `arg:"sandbox_path"`
	LocalPath   string `arg:"local_path"`
	Overwrite   bool   `arg:"overwrite" default:""`
	Target
}

func downloadTool(ctx context.Context, s *Service, in downloadInput) (out transferOutput, err error) {
	box, from := s.Sandbox(in.Sandbox, sandbox.IfExists), wire.Abs(in.SandboxPath)
	info, err := wire.StatPath.Call(ctx, box, from)
	if err != nil {
		return out, err
	}
	if info.Kind == tree.Absent {
		return out, fmt.Errorf("download %s: no such file in the sandbox; relative paths start at %s", short(from), wire.Workspace)
	}
	req, to := transfer.DownloadRequest{From: from, Folder: info.Kind == tree.Folder, Overwrite: in.Overwrite}, in.LocalPath
	if !req.Folder && s.namesHostFolder(to) {
		to += "/" + path.Base(path.Clean(from))
	}
	purpose := fmt.Sprintf("with %.200q from the sandbox %.80q", from, in.Sandbox)
	if in.Overwrite {
		purpose += ", replacing what is there"
	}
	if req.To, err = s.grantHostPath(ctx, to, hostpath.Write, purpose); err != nil {
		return out, err
	}
	res, err := s.withApproval(ctx, &req.To.Guard, hostpath.Write, purpose, func() (transfer.Result, error) { return keeper.Download.Call(ctx, box, req) })
	if err != nil {
		return out, err
	}
	return s.transferred(ctx, res), nil
}

func (s *Service) namesHostFolder(given string) bool {
	resolved, _ := hostpath.Guard{Project: s.Dir, Home: os.Getenv("HOME")}.Resolve(given) // the guard reports a bad path
	info, err := os.Stat(resolved)
	return err == nil && info.IsDir() || strings.HasSuffix(given, "/")
}
