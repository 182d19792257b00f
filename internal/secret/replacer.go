package secret

import (
	"errors"
	"io"
)

// Replacer replaces the forms of some secrets, in time linear in the text. It
// is safe for concurrent use.
type Replacer struct {
	exact, wrapped *automaton
	starts         [256]bool // the bytes that a pattern starts with
}

func newReplacer(patterns []pattern) *Replacer {
	var r Replacer
	var exact, wrapped []pattern
	for _, p := range patterns {
		if p.text == "" {
			continue
		}
		r.starts[p.text[0]] = true
		if p.wraps {
			wrapped = append(wrapped, p)
		} else {
			exact = append(exact, p)
		}
	}
	r.exact, r.wrapped = newAutomaton(exact), newAutomaton(wrapped)
	return &r
}

// String returns text with the replacements made.
func (r *Replacer) String(text string) string {
	s := r.scanner()
	s.feed([]byte(text))
	if len(s.spans) == 0 {
		return text
	}
	return string(s.finish(nil))
}

// cutShort also replaces the beginning of a pattern at the end of text.
func (r *Replacer) cutShort(text []byte) []byte {
	s := r.scanner()
	s.feed(text)
	for _, c := range s.cursors() {
		if at := c.suffix(func(s state) bool { return s.depth >= minPiece && !c.patterns[s.pattern].kept() }); at != 0 {
			s.add(c.span(at))
		}
	}
	return s.finish(nil)
}

// Reader returns from with the replacements made, holding back only what could
// be the beginning of a secret. If from fails, that much is never delivered.
func (r *Replacer) Reader(from io.Reader) io.Reader { return &reader{from: from, scan: r.scanner()} }

type reader struct {
	from io.Reader
	scan *scanner
	out  []byte
	read int // of out
	err  error
}

func (r *reader) Read(p []byte) (int, error) {
	for r.read == len(r.out) && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.from.Read(p)
		r.scan.feed(p[:n])
		r.out, r.read = r.scan.settled(r.out[:0]), 0
		if errors.Is(r.err, io.EOF) {
			r.out = r.scan.finish(r.out)
		}
	}
	if r.read == len(r.out) {
		return 0, r.err
	}
	n := copy(p, r.out[r.read:])
	r.read += n
	return n, nil
}

type writer struct {
	to   io.Writer
	scan *scanner
	out  []byte
}

func (w *writer) Write(p []byte) (int, error) {
	w.scan.feed(p)
	if err := w.send(w.scan.settled(w.out[:0])); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (w *writer) Close() error { return w.send(w.scan.finish(w.out[:0])) }

func (w *writer) send(out []byte) (err error) {
	if w.out = out; len(out) > 0 {
		_, err = w.to.Write(out)
	}
	return err
}
