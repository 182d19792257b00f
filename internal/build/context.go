package build

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/notes"
)

// The limits on what one source may hold.
const (
	maxFiles = 1_000_000
	maxDepth = 256
)

// Context is the host's folder that COPY and ADD read.
type Context struct {
	root    *os.Root
	check   func(name string) error
	ignored *patternmatcher.PatternMatcher
}

// NewContext reads the folder's .containerignore, or else its .dockerignore. check says why a name in it may not be read.
func NewContext(root *os.Root, check func(name string) error) (*Context, error) {
	c := &Context{root: root, check: check}
	var patterns []string
	for _, name := range []string{".containerignore", ".dockerignore"} {
		text, err := c.readSmall(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil && bytes.IndexByte(text, 0) >= 0 {
			err = errors.New("it is not UTF-8 text; save it in that encoding")
		}
		if err == nil {
			patterns, err = ignorefile.ReadAll(bytes.NewReader(text))
		}
		if err == nil {
			c.ignored, err = patternmatcher.New(patterns)
		}
		if err != nil {
			return nil, fmt.Errorf("the context's %s: %w", name, err)
		}
		return c, nil
	}
	c.ignored, _ = patternmatcher.New(nil) // no pattern is a bad one
	return c, nil
}

func (c *Context) readSmall(name string) ([]byte, error) {
	name, err := c.resolve(name)
	if err != nil {
		return nil, err
	}
	f, err := c.open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	const limit = 1 << 20
	text, err := io.ReadAll(io.LimitReader(f, limit+1))
	if len(text) > limit {
		err = errors.New("it is over 1 MiB")
	}
	return text, errors.Join(err, c.check(name))
}

func (c *Context) open(name string) (*os.File, error) {
	return c.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO must not hold up the build
}

// resolve follows links as if the context were the root, so that none leads out of it.
func (c *Context) resolve(name string) (string, error) {
	resolved, err := hostpath.FollowLinks(name, func(link string) (string, error) { return c.root.Readlink("." + link) })
	return path.Join(".", resolved), err
}

// find returns the sources that a name or a pattern stands for. With unpack, an archive stands for its contents.
func (c *Context) find(ctx context.Context, pattern string, unpack bool) (sources []source, err error) {
	if c == nil {
		return nil, fmt.Errorf("the build has no context to take %.200q from; give `context`, a folder of the host", pattern)
	}
	if clean := path.Clean(pattern); clean == ".." || strings.HasPrefix(clean, "../") {
		return nil, fmt.Errorf("%.200q is outside the context; choose a context that has it", pattern)
	}
	pattern = path.Join(".", path.Clean("/"+pattern))
	names, isPattern := []string{pattern}, strings.ContainsAny(pattern, "*?[")
	if _, err := c.root.Lstat(pattern); err == nil { // such as [id].js
		isPattern = false
	} else if isPattern {
		if names, err = fs.Glob(c.root.FS(), pattern); err != nil {
			return nil, fmt.Errorf("%.200q: %w", pattern, err)
		}
	}
	for _, name := range names {
		l := &listing{Context: c, ctx: ctx}
		if err := l.addSource(name, isPattern); err != nil {
			return nil, err
		}
		switch {
		case len(l.files) == 0 && !isPattern:
			return nil, fmt.Errorf("%.200q is left out of the context by its .dockerignore or .containerignore", name)
		case len(l.files) == 1 && unpack && l.files[0].info.Mode().IsRegular() && c.isArchive(l.files[0].name):
			sources = append(sources, func(w *sourceWriter) error { return c.writeArchive(w, l.files[0].name) })
		case len(l.files) > 0:
			sources = append(sources, l.write)
		}
	}
	return sources, nil
}

// listing is the files of one source.
type listing struct {
	*Context
	ctx   context.Context
	files []listed
}

type listed struct {
	name, as string // in the context, and among the sources
	info     fs.FileInfo
}

func (l *listing) addSource(name string, isMatch bool) error {
	resolved, err := l.resolve(name)
	if err != nil {
		return err
	}
	if err := l.check(resolved); err != nil && !isMatch {
		return err
	}
	info, err := l.root.Lstat(resolved)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the context has no %.200q", name)
	} else if err != nil {
		return err
	}
	if resolved != name && l.isIgnored(name) {
		return nil
	}
	if info.IsDir() {
		return l.add(listed{resolved, ".", info}, 0)
	}
	return l.add(listed{resolved, path.Base(name), info}, 0)
}

func (c *Context) isIgnored(name string) bool {
	ignored, _ := c.ignored.MatchesOrParentMatches(name) // New has checked the patterns
	return ignored && name != "."
}

func (l *listing) add(file listed, depth int) error {
	ignored := l.isIgnored(file.name)
	if ignored && (!file.info.IsDir() || !l.ignored.Exclusions()) {
		return nil
	}
	if err := l.check(file.name); err != nil {
		if !ignored {
			notes.Addf(l.ctx, "Left out of the build: %v.", err)
		}
		return nil
	}
	if len(l.files) == maxFiles || depth > maxDepth {
		return fmt.Errorf("a source may have at most %d files, %d folders deep; list what the image does not need in .dockerignore", maxFiles, maxDepth)
	}
	if l.files = append(l.files, file); !file.info.IsDir() {
		return nil
	}
	count := len(l.files)
	entries, err := fs.ReadDir(l.root.FS(), file.name)
	if err = errors.Join(err, context.Cause(l.ctx)); err != nil && !ignored {
		return err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil {
			err = l.add(listed{path.Join(file.name, entry.Name()), file.as + "/" + entry.Name(), info}, depth+1)
		}
		if err != nil {
			return err
		}
	}
	if ignored && len(l.files) == count { // it was entered only for exceptions, and has none
		l.files = l.files[:count-1]
	}
	return nil
}

func (l *listing) write(w *sourceWriter) error {
	for _, file := range l.files {
		if err := l.writeFile(w, file); err != nil {
			return err
		}
	}
	return nil
}

// writeFile gives the file to root, and leaves out sockets, FIFOs and devices.
func (c *Context) writeFile(w *sourceWriter, file listed) (err error) {
	h := &tar.Header{Name: file.as, Mode: int64(file.info.Sys().(*syscall.Stat_t).Mode & 0o7777), ModTime: file.info.ModTime(), Format: tar.FormatPAX}
	switch file.info.Mode().Type() {
	case fs.ModeDir:
		h.Typeflag, h.Name = tar.TypeDir, h.Name+"/"
		return w.add(h, nil)
	case fs.ModeSymlink:
		h.Typeflag = tar.TypeSymlink
		if h.Linkname, err = c.root.Readlink(file.name); err != nil {
			return err
		}
		return w.add(h, nil)
	case 0:
		f, err := c.open(file.name)
		if err != nil {
			return err
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil || !os.SameFile(info, file.info) {
			return fmt.Errorf("%.200q was replaced while the build read it; try again", file.name)
		}
		h.Typeflag, h.Size = tar.TypeReg, info.Size()
		return w.add(h, f)
	}
	return nil
}
