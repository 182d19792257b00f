// Package clip keeps the head and tail of output that may be endless, and
// turns them into text that is safe to show. The agent fills a Buffer; the host
// calls Output.Text.
package clip

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"
)

// MaxFile caps the file that holds a whole output.
const MaxFile = 64 << 20

// Output is the two ends of a stream of bytes.
type Output struct {
	Head    []byte `json:",omitempty"`
	Tail    []byte `json:",omitempty"`
	Omitted int64  `json:",omitempty"`
	File    string `json:",omitempty"` // in the sandbox
}

// Text joins head and tail as valid UTF-8 without NUL, from at most limit
// bytes, and reports whether it had to replace any.
func (o Output) Text(limit int) (text string, replaced bool) {
	head := o.Head[:min(len(o.Head), limit)]
	tail := o.Tail[len(o.Tail)-min(len(o.Tail), limit-len(head)):]
	if o.Omitted == 0 && len(head) == len(o.Head) && len(o.Tail) == 0 {
		return Clean(head)
	}
	head, tail = TrimEnd(head), trimStart(tail)
	omitted := o.Omitted + int64(len(o.Head)-len(head)+len(o.Tail)-len(tail))
	where := ""
	switch file := o.File[:min(len(o.File), 200)]; {
	case file == "":
	case omitted+int64(len(head)+len(tail)) > MaxFile:
		where = fmt.Sprintf("; the first %d MiB are in %s", MaxFile>>20, file)
	default:
		where = "; the whole output is in " + file
	}
	return Clean(fmt.Appendf(nil, "%s\n[... %d bytes omitted%s ...]\n%s", head, omitted, where, tail))
}

// Clean replaces NUL and bytes that are not UTF-8, and reports whether there were any.
func Clean(b []byte) (text string, replaced bool) {
	if utf8.Valid(b) && bytes.IndexByte(b, 0) < 0 {
		return string(b), false
	}
	return strings.ToValidUTF8(strings.ReplaceAll(string(b), "\x00", "\xff"), "\uFFFD"), true
}

// TrimEnd drops a character that was cut in two from the end of b.
func TrimEnd(b []byte) []byte {
	for i := len(b) - 1; i >= 0 && i > len(b)-utf8.UTFMax; i-- {
		if utf8.RuneStart(b[i]) {
			if !utf8.FullRune(b[i:]) {
				return b[:i]
			}
			break
		}
	}
	return b
}

func trimStart(b []byte) []byte {
	for i := 1; i < utf8.UTFMax && len(b) > 0 && !utf8.RuneStart(b[0]); i++ {
		b = b[1:]
	}
	return b
}

// Ring keeps the last Size bytes written to it.
type Ring struct {
	Size  int
	Total int64 // ever written
	data  []byte
}

func (r *Ring) Write(p []byte) (int, error) {
	r.Total += int64(len(p))
	if len(r.data)+len(p) > 2*r.Size {
		r.data = append(r.data[:0], r.Bytes()...)
	}
	r.data = append(r.data, p[max(0, len(p)-r.Size):]...)
	return len(p), nil
}

// Bytes is valid until the next Write.
func (r *Ring) Bytes() []byte { return r.data[max(0, len(r.data)-r.Size):] }

// Buffer keeps both ends of what is written to it, and the whole in a file
// once that is more than it will return.
type Buffer struct {
	head   []byte
	tail   Ring
	create func() (*os.File, error)
	file   *os.File // nil if there is none or it failed
}

// NewBuffer returns a buffer that can return up to limit bytes. It calls create at most once.
func NewBuffer(limit int, create func() (*os.File, error)) *Buffer {
	return &Buffer{tail: Ring{Size: limit}, create: create}
}

func (b *Buffer) Write(p []byte) (int, error) {
	if b.Len()+int64(len(p)) > int64(b.tail.Size) {
		b.spill()
		b.save(p[:max(0, min(int64(len(p)), MaxFile-b.Len()))])
	}
	b.head = append(b.head, p[:min(len(p), b.tail.Size-len(b.head))]...)
	return b.tail.Write(p)
}

// Len is the number of bytes written.
func (b *Buffer) Len() int64 { return b.tail.Total }

// spill starts the file while head still holds everything.
func (b *Buffer) spill() {
	if b.create != nil {
		b.file, _ = b.create() // without the file the two ends are still worth having
		b.create = nil
		b.save(b.head)
	}
}

func (b *Buffer) save(p []byte) {
	if b.file == nil || len(p) == 0 {
		return
	}
	if _, err := b.file.Write(p); err != nil {
		b.file.Close()
		os.Remove(b.file.Name())
		b.file = nil
	}
}

// Finish returns at most limit bytes, and ends the buffer's use.
func (b *Buffer) Finish(limit int) Output {
	if b.Len() <= int64(limit) {
		return Output{Head: b.head}
	}
	b.spill()
	tail := b.tail.Bytes()
	out := Output{Head: b.head[:limit/2], Tail: tail[len(tail)-(limit-limit/2):], Omitted: b.Len() - int64(limit)}
	if b.file != nil {
		out.File = b.file.Name()
		b.file.Close()
	}
	return out
}

// FinishBoth shares limit between two buffers: half each, and what the other leaves.
func FinishBoth(a, b *Buffer, limit int) (Output, Output) {
	forA := limit - int(min(b.Len(), int64(limit/2)))
	return a.Finish(forA), b.Finish(limit - int(min(a.Len(), int64(forA))))
}

// LastLines returns the last n lines of text, or all of it if n is zero.
func LastLines(text []byte, n int) []byte {
	start := len(bytes.TrimSuffix(text, []byte("\n")))
	for ; n > 0 && start >= 0; n-- {
		if start = bytes.LastIndexByte(text[:start], '\n'); n == 1 {
			return text[start+1:]
		}
	}
	return text
}
