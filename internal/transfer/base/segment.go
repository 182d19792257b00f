package base

import (
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"sandbox-mcp/internal/tree"
)

// A segment's file is contents, then an index in gob, then the index's offset in eight bytes.
type segment struct {
	number int
	size   int64
}

type index struct {
	Origins []Origin
	Records []stored
}

// stored is a record in an index. One that is Absent deletes the path's earlier ones.
type stored struct {
	Path                  string
	State                 tree.State
	Origin                int
	Time                  int64
	HostStamp, GuestStamp tree.Stamp
	Content               Location
}

const (
	segmentSuffix = ".segment"
	partialPrefix = "partial-"
	trailerSize   = 8
)

func (b *Base) segmentFile(number int) string {
	return filepath.Join(b.dir, fmt.Sprintf("%012d%s", number, segmentSuffix))
}

// Open reads the base in dir, which need not exist. Segments are not flushed to
// the disk, so one that a power cut has damaged is passed over: its paths then
// look changed on both sides, which loses nothing.
func Open(dir string) (*Base, error) {
	b := &Base{dir: dir, origins: map[originKey]*Origin{}, records: map[string]*Record{}, deleted: map[string]int{}}
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, file := range files {
		if strings.HasPrefix(file.Name(), partialPrefix) {
			os.Remove(filepath.Join(dir, file.Name()))
		}
		digits, ok := strings.CutSuffix(file.Name(), segmentSuffix)
		if number, err := strconv.Atoi(digits); ok && err == nil {
			if err := b.load(number); err != nil {
				return nil, fmt.Errorf("read the record of what was sent: %w", err)
			}
		}
	}
	return b, nil
}

func (b *Base) load(number int) error {
	f, err := os.Open(b.segmentFile(number))
	if err != nil {
		return err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	b.segments = append(b.segments, segment{number, size})
	if in, ok := readIndex(f, size); ok {
		b.take(number, in)
	}
	return nil
}

func readIndex(f io.ReaderAt, size int64) (in index, ok bool) {
	var trailer [trailerSize]byte
	if _, err := f.ReadAt(trailer[:], size-trailerSize); err != nil {
		return in, false
	}
	start := int64(binary.BigEndian.Uint64(trailer[:]))
	if start < 0 || start > size || gob.NewDecoder(io.NewSectionReader(f, start, size-start)).Decode(&in) != nil {
		return in, false
	}
	for _, s := range in.Records {
		if s.State.Kind != tree.Absent && (s.Origin < 0 || s.Origin >= len(in.Origins)) {
			return in, false
		}
	}
	return in, true
}

// take applies a segment's index.
func (b *Base) take(number int, in index) {
	origins := make([]*Origin, len(in.Origins))
	for i, o := range in.Origins {
		origins[i] = b.Origin(o)
	}
	for _, s := range in.Records {
		if s.State.Kind == tree.Absent {
			delete(b.records, s.Path)
			b.deleted[s.Path] = number
			continue
		}
		delete(b.deleted, s.Path)
		b.records[s.Path] = &Record{s.State, origins[s.Origin], s.Time, s.HostStamp, s.GuestStamp, s.Content, number}
	}
}

// createAside returns a file that is to be renamed into the base's folder.
func (b *Base) createAside() (*os.File, error) {
	if err := os.MkdirAll(b.dir, 0o700); err != nil {
		return nil, err
	}
	return os.CreateTemp(b.dir, partialPrefix)
}
