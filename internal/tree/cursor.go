package tree

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"
)

// Cursor reaches paths below a root. It keeps the folders of the last one open, so sorted paths cost least.
type Cursor struct {
	Root Dir

	open []openFolder
	// create, if set, makes a folder that is missing on the way.
	create func(parent Dir, path string) error
	// check, if set, can refuse a folder on the way.
	check func(parent Dir, path string) error
}

type openFolder struct {
	path string
	dir  Dir
}

// Reach returns the folder that holds path, which is open until the next call, and path's name in it.
func (c *Cursor) Reach(path string) (parent Dir, name string, err error) {
	for len(c.open) > 0 && !Below(path, c.open[len(c.open)-1].path) {
		c.pop()
	}
	parent, start := c.Root, 0
	if last := len(c.open) - 1; last >= 0 {
		parent, start = c.open[last].dir, len(c.open[last].path)+1
	}
	for {
		name, _, more := strings.Cut(path[start:], "/")
		if !more {
			return parent, name, nil
		}
		folder := path[:start+len(name)]
		dir, err := parent.Folder(name)
		if errors.Is(err, unix.ENOENT) && c.create != nil {
			if err = c.create(parent, folder); err == nil {
				dir, err = parent.Folder(name)
			}
		}
		if err == nil && c.check != nil {
			if err = c.check(parent, folder); err != nil {
				dir.Close()
			}
		}
		if err != nil {
			return -1, "", err
		}
		c.open = append(c.open, openFolder{folder, dir})
		parent, start = dir, len(folder)+1
	}
}

// Node describes a path, which is Absent if a link or a file is on the way to it.
func (c *Cursor) Node(path string) *Node {
	parent, name, err := c.Reach(path)
	if err != nil {
		return &Node{Entry: failed(path, err), Dir: -1}
	}
	n := &Node{Entry: parent.Stat(name), Dir: parent, Name: name}
	n.Path = path
	return n
}

func (c *Cursor) pop() {
	last := len(c.open) - 1
	c.open[last].dir.Close()
	c.open = c.open[:last]
}

// Close closes all but Root.
func (c *Cursor) Close() {
	for len(c.open) > 0 {
		c.pop()
	}
}
