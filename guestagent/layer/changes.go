//go:build linux

package layer

import (
	"archive/tar"
	"bytes"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// System is an image under writable overlays, whose upper folders hold exactly what has changed.
type System struct {
	Image  int            // a descriptor of its root
	Uppers map[string]int // descriptors, by the path that each is mounted at
	// Omit is the agent's files and folders, which are left out whole.
	Omit []string
	// Made is the folders that the agent makes where they are missing. One is packed only for what is in it.
	Made map[string]bool
	// Shared is the files that the agent adds to. Each function takes its part out again.
	Shared map[string]func([]byte) []byte
}

// Mark is the state of the upper folders at one time, by the names in a folder.
type Mark map[string]*marked

type marked struct {
	inode    uint64
	changed  unix.Timespec
	deleted  bool
	opaque   bool
	folder   *tar.Header // nil for anything but a folder that the layers have
	children Mark
}

// noFolder stands for a descriptor where the image has no folder to show.
const noFolder = -1

// Pack writes a layer with the changes since a mark, or since the image if that is nil.
// With a nil writer it only makes the mark.
func (s *System) Pack(w io.Writer, since Mark) (Mark, error) {
	p := &packer{System: s, archive: newArchive(w), onlyMark: w == nil}
	if p.onlyMark {
		p.archive = newArchive(io.Discard)
	}
	now := Mark{}
	for _, at := range slices.Sorted(maps.Keys(s.Uppers)) {
		top, err := lookUp(s.Uppers[at], ".")
		if err != nil {
			return nil, packError(at[1:], err)
		}
		below, _ := lookUp(s.Image, path.Join(".", at))
		if now[at], err = p.folder(top, below, at, since[at]); err != nil {
			return nil, err
		}
	}
	awaitTick()
	return now, p.close()
}

// awaitTick waits until the clock that stamps files has moved on, so that any later change shows.
func awaitTick() {
	var start, now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME, &start)
	for range 20 { // a tick is at most 10 ms
		if _ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now); now.Nano() > start.Nano() {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

type packer struct {
	*System
	*archive
	onlyMark bool
}

// folder packs the upper folder e, which is at the path at, over the image's entry below.
func (p *packer) folder(e, below *entry, at string, was *marked) (*marked, error) {
	dir, err := e.open()
	if err != nil {
		return nil, packError(at[1:], err)
	}
	defer dir.Close()
	now := &marked{folder: e.header(at[1:]+"/", tar.TypeDir), children: Mark{}}
	now.opaque = p.addXattrs(now.folder, dir)

	lower, old := noFolder, &marked{}
	if was != nil {
		old = was
	}
	if below.is(unix.S_IFDIR) {
		if f, err := below.open(); err == nil {
			defer f.Close()
			if lower = int(f.Fd()); was == nil {
				old.folder = below.header(now.folder.Name, tar.TypeDir)
				p.addXattrs(old.folder, f)
			}
		}
	}
	if at != "/" {
		p.due = append(p.due, now.folder)
		defer func(isNew bool) {
			if last := len(p.due) - 1; last >= 0 && p.due[last] == now.folder {
				if p.due = p.due[:last]; isNew {
					now.folder = nil // no layer has it yet
				}
			}
		}(old.folder == nil)
	}
	_, isMount := p.Uppers[at]
	switch {
	case now.opaque && !old.opaque && old.folder != nil:
		old, err = &marked{}, p.whiteOut(at, opaque)
	case isMount, old.folder == nil && p.Made[at]:
	case old.folder == nil || !sameAttributes(old.folder, now.folder):
		err = p.write(nil)
	}
	if err != nil {
		return nil, packError(at[1:], err)
	}
	if now.opaque {
		lower = noFolder
	}
	return now, p.contents(dir, lower, at, old.children, now.children)
}

func sameAttributes(a, b *tar.Header) bool {
	return a.Mode == b.Mode && a.Uid == b.Uid && a.Gid == b.Gid && maps.Equal(a.PAXRecords, b.PAXRecords)
}

func (p *packer) contents(dir *os.File, lower int, at string, old, now Mark) error {
	entries, err := list(dir)
	if err != nil {
		return packError(at[1:], err)
	}
	for _, e := range entries {
		child := path.Join(at, e.name)
		if slices.Contains(p.Omit, child) {
			continue
		}
		if e.is(unix.S_IFDIR) {
			below, _ := lookUp(lower, e.name)
			now[e.name], err = p.folder(e, below, child, old[e.name])
		} else {
			now[e.name], err = p.file(e, lower, child, old[e.name])
		}
		if err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(old)) {
		if now[name] == nil && !old[name].deleted {
			if err := p.whiteOut(at, whiteout+name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *packer) file(e *entry, lower int, at string, was *marked) (now *marked, err error) {
	now = &marked{inode: e.Ino, changed: e.Ctim, deleted: e.is(unix.S_IFCHR) && e.Rdev == 0}
	switch strip := p.Shared[at]; {
	case p.onlyMark:
	case was != nil && (was.deleted && now.deleted || was.inode == now.inode && was.changed == now.changed):
	case now.deleted:
		err = p.whiteOut(path.Dir(at), whiteout+e.name)
	case strip != nil && e.is(unix.S_IFREG) && e.Size <= bufferSize:
		below, _ := lookUp(lower, e.name)
		if content := strip(readSmall(e)); !bytes.Equal(content, readSmall(below)) {
			h := e.header(at[1:], tar.TypeReg)
			h.Size = int64(len(content))
			err = p.addContent(h, bytes.NewReader(content))
		}
	default:
		err = p.addFile(e, at[1:])
	}
	return now, packError(at[1:], err)
}

func readSmall(e *entry) []byte {
	if !e.is(unix.S_IFREG) {
		return nil
	}
	f, err := e.open()
	if err != nil {
		return nil
	}
	defer f.Close()
	content, _ := io.ReadAll(io.LimitReader(f, bufferSize)) // what cannot be read counts as different
	return content
}

func (p *packer) whiteOut(dir, name string) error {
	return p.write(&tar.Header{Name: strings.TrimPrefix(path.Join(dir, name), "/"), Typeflag: tar.TypeReg})
}
