package tree

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// MaxEntries bounds a stream, and maxNames the bytes of all its records.
const (
	MaxEntries = 2_000_000
	maxNames   = 256 << 20
)

// ErrTooMuch is wrapped when a stream goes beyond a limit.
var ErrTooMuch = errors.New("the transfer was cut off")

var errVoid = errors.New(cutShort)

// Reader decodes a stream. Its first failure is final.
type Reader struct {
	r              *bufio.Reader
	limit, room    int64
	entries, names int
	unread         int64 // of the current file
	inFile         bool
	err            error
}

// NewReader returns a Reader that takes at most limit bytes of content.
func NewReader(r io.Reader, limit int64) *Reader {
	return &Reader{r: bufio.NewReaderSize(r, bufferSize), limit: limit, room: limit}
}

// Each calls visit for every entry. Paths are valid, and a file's content is read from r during the call.
func (r *Reader) Each(visit func(*Entry) error) error {
	var e Entry
	for {
		if r.inFile {
			_, _ = io.Copy(io.Discard, r) // a failure stays in r.err
		}
		if r.err != nil {
			return r.err
		}
		if _, err := r.r.Peek(1); errors.Is(err, io.EOF) {
			return nil
		}
		if e, r.err = r.next(); r.err != nil {
			return r.err
		}
		if err := visit(&e); err != nil {
			return err
		}
	}
}

func (r *Reader) next() (e Entry, _ error) {
	header, err := r.r.Peek(4)
	if err != nil {
		return e, unexpected(err)
	}
	size := binary.BigEndian.Uint32(header)
	if size > maxRecord {
		return e, errMalformed
	}
	record, err := r.r.Peek(4 + int(size))
	if err != nil {
		return e, unexpected(err)
	}
	e, flags, err := parseRecord(record[4:])
	_, _ = r.r.Discard(len(record)) // they have been peeked at
	r.entries, r.names = r.entries+1, r.names+len(record)
	switch {
	case err != nil:
		return e, err
	case !ValidPath(e.Path):
		return e, fmt.Errorf("the transfer was cut off at the name %.200q, which could lead out of its folder", e.Path)
	case r.entries > MaxEntries || r.names > maxNames:
		return e, fmt.Errorf("%w after %d entries, which is the limit; move it in parts, or as an archive", ErrTooMuch, r.entries-1)
	case flags&hasContent == 0:
		return e, nil
	case e.Size > r.room:
		return e, fmt.Errorf("%w at %.200q, which takes it over the limit of %d MiB", ErrTooMuch, e.Path, r.limit>>20)
	}
	r.room, r.unread, r.inFile = r.room-e.Size, e.Size, true
	return e, nil
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Read reads the current file. It gives io.EOF only after content that is whole.
func (r *Reader) Read(p []byte) (int, error) {
	switch {
	case r.err != nil:
		return 0, r.err
	case !r.inFile:
		return 0, errors.New("the file came without its content")
	case r.unread > 0:
		n, err := r.r.Read(p[:min(int64(len(p)), r.unread)])
		r.unread, r.err = r.unread-int64(n), unexpected(err)
		return n, r.err
	}
	mark, err := r.r.ReadByte()
	if r.inFile, r.err = false, unexpected(err); err != nil {
		return 0, r.err
	}
	if mark != contentWhole {
		return 0, errVoid
	}
	return 0, io.EOF
}
