package hostpath

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"sandbox-mcp/internal/tree"
)

const (
	maxPath  = 4096
	maxLinks = 40
)

// Resolve returns the one name of a path as a model or a person gave it: absolute,
// and without links. A relative path starts at the project. It need not exist.
func (g Guard) Resolve(path string) (string, error) {
	switch {
	case path == "" || len(path) > maxPath || strings.ContainsRune(path, 0):
		return "", fmt.Errorf("%.80q is not a path; give one on the host, absolute or from the project directory %s", path, g.Project)
	case path == "~" || strings.HasPrefix(path, "~/"):
		path = g.Home + path[1:]
	case !filepath.IsAbs(path):
		path = g.Project + "/" + path
	}
	return resolve(path)
}

// FollowLinks returns a path from the root with no link in it. It follows dangling links too, since writing to one would.
// readLink is given paths from that root, and fails for what is no link.
func FollowLinks(path string, readLink func(string) (string, error)) (string, error) {
	done, links := "/", 0
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(done, name)
		target, err := readLink(next)
		if err != nil { // no link; anything else that is wrong shows when it is opened
			done = next
			continue
		}
		if links++; links > maxLinks {
			return "", fmt.Errorf("%.300q is a loop of links; name what it should lead to", path)
		}
		if rest = target + "/" + rest; filepath.IsAbs(target) {
			done = "/"
		}
	}
	return done, nil
}

func resolve(path string) (string, error) {
	resolved, err := FollowLinks(path, os.Readlink)
	// A Mac shows its data volume in two places, with no link between them.
	if rest, ok := strings.CutPrefix(resolved, "/System/Volumes/Data/"); ok {
		resolved = "/" + rest
	}
	return resolved, err
}

// Grant is a resolved path with the guard that lets it be used. It is plain data, so another process can open it.
type Grant struct {
	Guard  Guard
	Path   string
	Access Access
}

// Place is an opened path. What lies below a folder is not granted with it:
// pass each name to Check, and follow no link.
type Place struct {
	// Root is the path if that is a folder, and Name is then ".". Otherwise it is the folder that has, or would have, Name.
	Root  *os.Root
	Name  string
	Rules *Rules

	dir    string
	access Access
}

// Open judges the path again and opens it. For writing, it makes the folders above it.
func (g Grant) Open() (*Place, error) { return g.Guard.Rules().Open(g.Path, g.Access) }

// Open is Grant.Open for rules that are at hand.
func (r *Rules) Open(path string, access Access) (*Place, error) {
	if refused := r.Check(path, access); refused != nil {
		return nil, refused
	}
	p := &Place{Name: ".", Rules: r, dir: path, access: access}
	info, err := os.Lstat(path)
	if err != nil && (access == Read || !errors.Is(err, fs.ErrNotExist)) {
		return nil, explain(path, err)
	}
	if err != nil || !info.IsDir() {
		p.dir, p.Name = filepath.Dir(path), filepath.Base(path)
	}
	if p.Root, err = openFolder(p.dir, access == Write); err != nil {
		return nil, explain(path, err)
	}
	return p, nil
}

func explain(path string, err error) error {
	var errno syscall.Errno
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%q on the host: %w; relative paths start at the project directory", path, fs.ErrNotExist)
	case errors.As(err, &errno):
		err = errno
	}
	return fmt.Errorf("%q on the host: %w", path, err)
}

// openFolder fails if any part of dir has become a link since it was resolved.
// It starts at the deepest folder that exists, as those above may be closed to listing.
func openFolder(dir string, create bool) (*os.Root, error) {
	root, err := os.OpenRoot(dir)
	if create && errors.Is(err, fs.ErrNotExist) {
		var parent *os.Root
		if parent, err = openFolder(filepath.Dir(dir), true); err != nil {
			return nil, err
		}
		defer parent.Close()
		if err := parent.Mkdir(filepath.Base(dir), 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		root, err = parent.OpenRoot(filepath.Base(dir))
	}
	if err != nil {
		return nil, err
	}
	opened, err := root.Stat(".")
	resolved, _ := resolve(dir)
	named, _ := os.Lstat(dir)
	if err != nil || resolved != dir || !os.SameFile(opened, named) {
		root.Close()
		return nil, errors.New("a folder on the way is now a link, or has moved")
	}
	return root, nil
}

// Path returns the host's path for a name in Root.
func (p *Place) Path(name string) string { return filepath.Join(p.dir, name) }

// Check judges a name in Root for the access that the place was opened with.
func (p *Place) Check(name string) *RefusedError { return p.Rules.Check(p.Path(name), p.access) }

// Close closes Root.
func (p *Place) Close() error { return p.Root.Close() }

// OpenFolder opens a resolved path without judging it, for a caller that needs no approval or has had one.
func OpenFolder(dir string) (tree.Dir, error) {
	root, err := openFolder(dir, false)
	if err != nil {
		return -1, err
	}
	defer root.Close()
	return tree.OpenRoot(root)
}
