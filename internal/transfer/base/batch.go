package base

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"os"
	"slices"

	"sandbox-mcp/internal/tree"
)

const (
	maxKept     = 512 << 20 // of content in a batch; a diff finds the rest on the host
	maxSegments = 12
)

// Batch is changes that take effect together. A Base has one at a time.
type Batch struct {
	base    *Base
	number  int
	index   index
	origins map[*Origin]int

	file *os.File
	w    *bufio.Writer
	size int64
	err  error
}

// Begin starts a batch, which must be committed.
func (b *Base) Begin() *Batch {
	batch := &Batch{base: b, number: 1, origins: map[*Origin]int{}}
	if last := len(b.segments) - 1; last >= 0 {
		batch.number = b.segments[last].number + 1
	}
	return batch
}

// IsText applies git's test.
func IsText(content []byte) bool { return bytes.IndexByte(content[:min(len(content), 8000)], 0) < 0 }

// Keep stores a file's content if a diff could show it, unless the path's record has it already.
func (batch *Batch) Keep(guestPath string, digest tree.Digest, content []byte) Location {
	if old := batch.base.records[guestPath]; old != nil && old.Digest == digest && old.Content != (Location{}) {
		return old.Content
	}
	if !IsText(content) || batch.size > maxKept {
		return Location{}
	}
	return batch.store(content)
}

func (batch *Batch) store(content []byte) Location {
	at := Location{batch.number, batch.size}
	if batch.open() {
		_, _ = batch.w.Write(content) // a bufio.Writer keeps its error
		batch.size += int64(len(content))
	}
	return at
}

func (batch *Batch) open() bool {
	if batch.file == nil && batch.err == nil {
		batch.file, batch.err = batch.base.createAside()
		batch.w = bufio.NewWriterSize(batch.file, 64<<10)
	}
	return batch.err == nil
}

// Set records a path, or forgets it if r is Absent.
func (batch *Batch) Set(guestPath string, r Record) {
	origin, known := batch.origins[r.Origin]
	if !known && r.Kind != tree.Absent {
		origin = len(batch.index.Origins)
		batch.origins[r.Origin], batch.index.Origins = origin, append(batch.index.Origins, *r.Origin)
	}
	batch.index.Records = append(batch.index.Records, stored{guestPath, r.State, origin, r.Time, r.HostStamp, r.GuestStamp, r.Content})
}

// Commit stores the batch, and only then shows it in the Base.
func (batch *Batch) Commit() error {
	err := batch.write()
	if err == nil && len(batch.base.segments) > maxSegments {
		err = batch.base.merge()
	}
	if err != nil {
		return fmt.Errorf("record what was sent: %w", err)
	}
	return nil
}

func (batch *Batch) write() error {
	wanted := len(batch.index.Records) > 0 && batch.open()
	if batch.file != nil {
		defer os.Remove(batch.file.Name())
		defer batch.file.Close()
	}
	if !wanted {
		return batch.err
	}
	b := batch.base
	err := cmp.Or(gob.NewEncoder(batch.w).Encode(batch.index), binary.Write(batch.w, binary.BigEndian, batch.size), batch.w.Flush())
	if err == nil {
		err = os.Rename(batch.file.Name(), b.segmentFile(batch.number))
	}
	if err == nil {
		const recordSize = 100 // roughly
		b.segments = append(b.segments, segment{batch.number, batch.size + recordSize*int64(len(batch.index.Records))})
		b.take(batch.number, batch.index)
	}
	return err
}

// merge rewrites the newest segments as one. It takes in an older one only if
// that is not much larger than they are, so a save never costs a whole project.
func (b *Base) merge() error {
	first := len(b.segments) - 2
	for size := b.segments[first].size + b.segments[first+1].size; first > 0 && b.segments[first-1].size <= 2*size; {
		first--
		size += b.segments[first].size
	}
	merged, from := slices.Clone(b.segments[first:]), b.segments[first].number
	batch := b.Begin()
	for path, r := range b.records {
		if r.segment < from {
			continue
		}
		moved := *r
		if r.Content.Segment >= from {
			moved.Content = Location{}
			if content, ok := b.Content(r); ok {
				moved.Content = batch.store(content)
			}
		}
		batch.Set(path, moved)
	}
	if first == 0 {
		clear(b.deleted) // nothing older is left to overrule
	}
	for path, number := range b.deleted {
		if number >= from {
			batch.Set(path, Record{})
		}
	}
	if err := batch.write(); err != nil {
		return err
	}
	// Oldest first, so that a kill leaves no record without the deletion that followed it.
	for _, s := range merged {
		if err := os.Remove(b.segmentFile(s.number)); err != nil {
			return err
		}
		b.segments = slices.Delete(b.segments, first, first+1)
	}
	return nil
}
