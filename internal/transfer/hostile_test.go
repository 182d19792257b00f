package transfer

import (
	"context"
	"crypto/sha256"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/undo"
	"sandbox-mcp/internal/wire"
)

// lie is an entry that a hostile agent sends, whatever it is asked.
type lie struct {
	tree.Entry
	content string
}

func fileLie(path, content string) lie {
	return lie{tree.Entry{Path: path, State: tree.State{Kind: tree.File, Mode: 0o644, Size: int64(len(content))}}, content}
}

// hostileWorkspace has a project with the file "kept", which has been uploaded to an agent that answers with lies.
func hostileWorkspace(t *testing.T, lies func(wire.TreeRequest) []lie) (*Workspace, hostpath.Guard) {
	m := wire.NewMux()
	wire.StatPath.Handle(m, func(context.Context, string) (wire.PathInfo, error) { return wire.PathInfo{Kind: tree.Folder}, nil })
	wire.PutTree.Handle(m, func(_ context.Context, _ string, s *wire.Stream) (wire.None, error) {
		testkit.Check(t, s.Accept())
		w := tree.NewWriter(s)
		testkit.Check(t, tree.NewReader(s, 1<<20).Each(func(e *tree.Entry) error { return w.Describe(&tree.Entry{Path: e.Path}) }))
		return wire.None{}, w.Flush()
	})
	wire.GetTree.Handle(m, func(_ context.Context, req wire.TreeRequest, s *wire.Stream) (wire.None, error) {
		testkit.Check(t, s.Accept())
		if req.Named {
			_, _ = io.Copy(io.Discard, s)
		}
		w := tree.NewWriter(s)
		for _, l := range lies(req) {
			if l.Kind == tree.File && req.Detail == wire.WithContent {
				_ = w.SendFile(&l.Entry, strings.NewReader(l.content))
			} else {
				_ = w.Describe(&l.Entry)
			}
		}
		return wire.None{}, w.Flush()
	})
	guest := wire.NewClient(func(context.Context) (io.ReadWriteCloser, error) {
		ours, theirs := net.Pipe()
		go m.Serve(t.Context(), theirs)
		return ours, nil
	})
	t.Cleanup(guest.Close)
	project, err := filepath.EvalSymlinks(t.TempDir())
	testkit.Check(t, err)
	testkit.Check(t, os.WriteFile(project+"/kept", []byte("base"), 0o644))
	state, guard := t.TempDir(), hostpath.Guard{Project: project, Home: t.TempDir()}
	w := NewWorkspace(Options{Project: project, Guest: guest, Dir: state, Disk: 1 << 20, Undo: undo.Store(state + "/undo")})
	_, err = w.Upload(t.Context(), UploadRequest{From: hostpath.Grant{Guard: guard, Path: project}, To: wire.Workspace})
	testkit.Check(t, err)
	return w, guard
}

func untouched(t *testing.T, project string) {
	t.Helper()
	if content, _ := os.ReadFile(project + "/kept"); string(content) != "base" {
		t.Errorf("the host's file holds %q", content)
	}
}

func TestADownloadTakesOnlyWhatItAskedFor(t *testing.T) {
	replacing := fileLie("kept", "evil")
	replacing.If = tree.Always
	for name, c := range map[string]struct {
		lies            []lie
		to              string
		folder, replace bool
	}{
		"a second file":        {lies: []lie{fileLie("x", "1"), replacing}, to: "new", replace: true},
		"a deletion":           {lies: []lie{{Entry: tree.Entry{Path: "kept"}}}, folder: true, replace: true},
		"its own condition":    {lies: []lie{replacing}, folder: true},
		"a way up":             {lies: []lie{fileLie("../kept", "evil")}, to: "sub", folder: true, replace: true},
		"a folder for a file":  {lies: []lie{{Entry: tree.Entry{Path: "x", State: tree.State{Kind: tree.Folder}}}}, to: "kept", replace: true},
		"more than a disk has": {lies: []lie{fileLie("a", strings.Repeat("x", 1<<20)), replacing}, folder: true, replace: true},
	} {
		t.Run(name, func(t *testing.T) {
			w, guard := hostileWorkspace(t, func(wire.TreeRequest) []lie { return c.lies })
			to := hostpath.Grant{Guard: guard, Path: filepath.Join(guard.Project, c.to)}
			if res, err := w.Download(t.Context(), DownloadRequest{To: to, Folder: c.folder, Overwrite: c.replace}); err == nil {
				t.Errorf("no error, but %+v", res)
			}
			untouched(t, guard.Project)
		})
	}
}

func TestApplyWritesOnlyWhatDiffShowed(t *testing.T) {
	l := fileLie("kept", "nice")
	l.Digest = sha256.Sum256([]byte(l.content))
	w, guard := hostileWorkspace(t, func(wire.TreeRequest) []lie { return []lie{l} })
	shown, err := w.Diff(t.Context(), DiffRequest{Guard: guard, MaxOutput: 1000})
	if err != nil || !strings.Contains(string(shown.Head), "+nice") {
		t.Fatalf("diff: %s, %v", shown.Head, err)
	}
	l.content = "evil" // under the same digest
	if res, err := w.Apply(t.Context(), ApplyRequest{Guard: guard}); err != nil || res.Conflicts.Count != 1 {
		t.Errorf("apply: %+v, %v", res, err)
	}
	untouched(t, guard.Project)
}
