package tree

import (
	"bufio"
	"crypto/sha256"
	"io"
	"slices"
	"sync"
)

// ChunkSize is the largest file that is small, and so handled in one piece.
const ChunkSize = 1 << 20

type chunk [ChunkSize]byte

var chunks = sync.Pool{New: func() any { return new(chunk) }}

const bufferSize = 128 << 10

// Writer encodes a stream. Flush it at the end.
type Writer struct {
	// Hash makes Send fill in the digests of files.
	Hash bool
	// Small, if set, is shown each small file before it is sent.
	Small func(e *Entry, content []byte)

	w      *bufio.Writer
	record []byte
}

// NewWriter returns a Writer on w.
func NewWriter(w io.Writer) *Writer { return &Writer{w: bufio.NewWriterSize(w, bufferSize)} }

// Flush writes what is buffered.
func (w *Writer) Flush() error { return w.w.Flush() }

// Describe writes an entry without content.
func (w *Writer) Describe(e *Entry) error { return w.begin(e, 0) }

func (w *Writer) begin(e *Entry, flags byte) error {
	w.record = appendRecord(w.record[:0], e, flags)
	_, err := w.w.Write(w.record)
	return err
}

// Send writes a node with its content, and updates the node to what was sent.
// A file that cannot be read is sent as Omitted; only the stream's failure is an error.
func (w *Writer) Send(n *Node) error {
	if n.Kind != File {
		return w.Describe(&n.Entry)
	}
	f, now, err := n.Dir.Open(n.Name)
	if err != nil {
		return w.omit(&n.Entry, err.Error())
	}
	defer f.Close()
	n.State, n.Time, n.Stamp = now.State, now.Time, now.Stamp
	return w.SendFile(&n.Entry, f)
}

func (w *Writer) omit(e *Entry, reason string) error {
	e.State, e.Reason = State{Kind: Omitted}, reason
	return w.Describe(e)
}

const cutShort = "it shrank or failed while it was read"

// SendFile is Send for content from anywhere, of e.Size bytes.
func (w *Writer) SendFile(e *Entry, content io.Reader) error {
	if e.Size > ChunkSize {
		return w.sendLarge(e, content)
	}
	buffer := chunks.Get().(*chunk)
	defer chunks.Put(buffer)
	whole := buffer[:e.Size]
	if _, err := io.ReadFull(content, whole); err != nil {
		return w.omit(e, cutShort)
	}
	if w.Hash {
		e.Digest = sha256.Sum256(whole)
	}
	if w.Small != nil {
		w.Small(e, whole)
	}
	_ = w.begin(e, hasContent) // a bufio.Writer keeps its error
	_, _ = w.w.Write(whole)
	return w.w.WriteByte(contentWhole)
}

func (w *Writer) sendLarge(e *Entry, content io.Reader) (err error) {
	_ = w.begin(e, hasContent) // a bufio.Writer keeps its error
	source := &padded{Reader: content}
	if e.Digest, err = copyLarge(w.w, source, e.Size, w.Hash); err != nil {
		return err
	}
	if source.short {
		e.State, e.Reason = State{Kind: Omitted}, cutShort
		return w.w.WriteByte(contentVoid)
	}
	return w.w.WriteByte(contentWhole)
}

// padded goes on with zeros where its reader fails, so that a stream keeps in step.
type padded struct {
	io.Reader
	short bool
}

func (p *padded) Read(b []byte) (int, error) {
	if !p.short {
		if n, _ := p.Reader.Read(b); n > 0 {
			return n, nil
		}
	}
	p.short = true
	clear(b)
	return len(b), nil
}

// partSize is how much of a large file moves at once: little enough to stay in a core's cache between the read and the write.
const partSize = 256 << 10

// copyLarge copies size bytes, and returns their digest if that is wanted.
func copyLarge(to io.Writer, from io.Reader, size int64, hashed bool) (digest Digest, err error) {
	if hashed {
		return copyAndHash(to, from, size)
	}
	buffer := chunks.Get().(*chunk)
	defer chunks.Put(buffer)
	for ; size > 0 && err == nil; size -= partSize {
		part := buffer[:min(size, partSize)]
		if _, err = io.ReadFull(from, part); err == nil {
			_, err = to.Write(part)
		}
	}
	return digest, err
}

// copyAndHash hashes beside the copying, since that is the slowest step, and lets the copy run ahead to keep it busy.
func copyAndHash(to io.Writer, from io.Reader, size int64) (digest Digest, err error) {
	const ahead = 4 * ChunkSize
	free, full := make(chan []byte, ahead/partSize), make(chan []byte, ahead/partSize)
	for range ahead / ChunkSize {
		buffer := chunks.Get().(*chunk)
		defer chunks.Put(buffer)
		for part := range slices.Chunk(buffer[:], partSize) {
			free <- part
		}
	}
	var hashing sync.WaitGroup
	hashing.Go(func() {
		hash := sha256.New()
		for part := range full {
			hash.Write(part)
			free <- part
		}
		hash.Sum(digest[:0])
	})
	for ; size > 0 && err == nil; size -= partSize {
		part := (<-free)[:min(size, partSize)]
		if _, err = io.ReadFull(from, part); err == nil {
			full <- part
			_, err = to.Write(part)
		}
	}
	close(full)
	hashing.Wait()
	return digest, err
}
