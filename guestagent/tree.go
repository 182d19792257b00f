package guestagent

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/wire"
)

func (a *agent) treeRoutes(m *wire.Mux) {
	wire.PutTree.Handle(m, a.putTree)
	wire.GetTree.Handle(m, getTree)
	wire.StatPath.Handle(m, statPath)
}

func openFolder(path string) (tree.Dir, error) {
	fd, err := openForCaller(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC)
	return tree.Dir(fd), err
}

func statPath(_ context.Context, path string) (wire.PathInfo, error) {
	path = realPath(path)
	dir, err := openFolder(path)
	switch _, unseen := os.Lstat(path); {
	case err == nil:
		defer dir.Close()
		names, err := dir.Names()
		return wire.PathInfo{Kind: tree.Folder, Empty: len(names) == 0}, err
	case errors.Is(unseen, fs.ErrNotExist) || errors.Is(unseen, unix.ENOTDIR):
		return wire.PathInfo{}, nil
	case unseen != nil:
		return wire.PathInfo{}, explain("look at", path, unseen)
	}
	if _, err := os.Stat(path); err != nil {
		return wire.PathInfo{Kind: tree.Link}, nil
	}
	return wire.PathInfo{Kind: tree.File}, nil
}

func (a *agent) putTree(_ context.Context, path string, s *wire.Stream) (none wire.None, _ error) {
	path = realPath(path)
	err := a.makeParents(path + "/.")
	var root tree.Dir
	if err == nil {
		root, err = openFolder(path)
	}
	if err != nil {
		return none, explain("write in", path, err)
	}
	defer root.Close()
	defer a.flushNow()
	receiver := tree.Receiver{Root: root, Spelling: runtime.GOOS == "darwin"}
	if a.user.UID != 0 {
		receiver.Owner = &tree.Owner{UID: a.user.UID, GID: a.user.GID}
	}
	defer receiver.Close()
	if err := s.Accept(); err != nil {
		return none, err
	}
	in, answers := tree.NewReader(s, math.MaxInt64), tree.NewWriter(s)
	err = in.Each(func(e *tree.Entry) error {
		answer := tree.Entry{Path: e.Path}
		if e.Kind == tree.Omitted {
			return answers.Describe(&answer)
		}
		if err := receiver.Put(e, in); tree.Fatal(err) {
			return explain("write", path+"/"+e.Path, err)
		} else if err != nil {
			answer.Reason = err.Error()
		}
		answer.Stamp = e.Stamp
		return answers.Describe(&answer)
	})
	return none, cmp.Or(answers.Flush(), err)
}

func getTree(ctx context.Context, req wire.TreeRequest, s *wire.Stream) (none wire.None, _ error) {
	path, out := realPath(req.Path), tree.NewWriter(s)
	if req.Single {
		return none, sendSingle(path, out, s)
	}
	root, err := openFolder(path)
	if err != nil {
		return none, explain("read", path, err)
	}
	defer root.Close()
	if err := s.Accept(); err != nil {
		return none, err
	}
	send := func(n *tree.Node) error {
		switch req.Detail {
		case wire.WithContent:
			return out.Send(n)
		case wire.WithDigest:
			n.Entry = n.Identify()
		}
		return out.Describe(&n.Entry)
	}
	if req.Named {
		cursor := tree.Cursor{Root: root}
		defer cursor.Close()
		err = tree.NewReader(s, 0).Each(func(e *tree.Entry) error { return send(cursor.Node(e.Path)) })
	} else {
		err = walkerFor(req, send).Walk(ctx, root)
	}
	return none, cmp.Or(err, out.Flush())
}

func walkerFor(req wire.TreeRequest, visit func(*tree.Node) error) tree.Walker {
	if req.Ignore != nil {
		filter := req.Ignore.Filter()
		return tree.Walker{Enter: filter.Enter, Omit: filter.Omit, Visit: visit}
	}
	mayEnter := func(_ tree.Dir, path string) error {
		dir, err := openFolder(realPath(req.Path) + "/" + path)
		if err != nil {
			return err
		}
		return dir.Close()
	}
	return tree.Walker{Enter: mayEnter, Visit: visit}
}

func sendSingle(path string, out *tree.Writer, s *wire.Stream) error {
	e := tree.Entry{Path: "single"}
	f, _, err := openRegular(path, unix.O_RDONLY)
	if err != nil {
		if _, broken := os.Stat(path); broken != nil {
			e.Target, _ = os.Readlink(path)
		}
		if e.Kind = tree.Link; e.Target == "" {
			return explain("read", path, err)
		}
		if info, err := os.Lstat(path); err == nil {
			e.Time = info.ModTime().UnixNano()
		}
		return cmp.Or(s.Accept(), out.Describe(&e), out.Flush())
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	e.State, e.Time = tree.State{Kind: tree.File, Mode: uint32(info.Mode().Perm()), Size: info.Size()}, info.ModTime().UnixNano()
	return cmp.Or(s.Accept(), out.SendFile(&e, f), out.Flush())
}
