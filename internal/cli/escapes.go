package cli

import (
	"io"
	"strings"
)

// escapeFilter passes a guest's output to a terminal, less the sequences that
// reach beyond the screen: the clipboard, the title, links, files and the window.
// A sequence is held until it is whole, so no way of splitting one gets it through.
type escapeFilter struct {
	to io.Writer
	// wholeScreen lets the guest draw anywhere. Otherwise it has colours and its own line.
	wholeScreen bool

	held     []byte // a sequence, or the first byte of what may be a C1 control
	inString bool   // within a control string, which is dropped
	out      []byte
}

const (
	escape      = 0x1b
	c1Lead      = 0xc2 // starts U+0080 to U+00BF in UTF-8
	maxSequence = 128
	// After an escape, each of these opens a control string.
	stringOpeners = "]PX^_k"
)

func (f *escapeFilter) Write(p []byte) (int, error) {
	f.out = f.out[:0]
	for _, b := range p {
		f.take(b)
	}
	_, err := f.to.Write(f.out)
	return len(p), err
}

func (f *escapeFilter) take(b byte) {
	switch {
	case b == escape:
		f.held, f.inString = append(f.held[:0], b), false
	case f.inString:
		f.inString = b != '\a' && b != '\n' // one that never ends must not hide all that follows
	case len(f.held) == 0:
		f.takeText(b)
	case f.held[0] == c1Lead:
		if f.held = f.held[:0]; b >= 0xa0 && b <= 0xbf {
			f.out = append(f.out, c1Lead, b)
		} else if b < 0x80 || b > 0xbf {
			f.takeText(b)
		}
	case b < ' ' || b > '~' || len(f.held) == maxSequence:
		f.held = f.held[:0]
		f.takeText(b)
	default:
		f.extendSequence(b)
	}
}

func (f *escapeFilter) takeText(b byte) {
	const enquiry = 0x05 // makes a terminal answer
	switch {
	case b == c1Lead:
		f.held = append(f.held, b)
	case b >= ' ' || strings.IndexByte("\a\b\t\n\r", b) >= 0 || f.wholeScreen && b != enquiry:
		f.out = append(f.out, b)
	}
}

// extendSequence follows ECMA-48: ESC [ ends at a byte from @ on, and any other escape at one from 0 on.
func (f *escapeFilter) extendSequence(b byte) {
	f.held = append(f.held, b)
	first, control := len(f.held) == 2, f.held[1] == '['
	var harmless bool
	switch {
	case first && strings.IndexByte(stringOpeners, b) >= 0:
		f.inString = true
	case b < '0' || control && (first || b < '@'):
		return
	case control && f.wholeScreen:
		harmless = b != 't' && b != 'i' // the window and the printer
	case control:
		harmless = (b == 'm' || b == 'K') && f.held[2] != '?' && f.held[2] != '>'
	default:
		harmless = f.wholeScreen && b != '\\' // the end of a string
	}
	if harmless {
		f.out = append(f.out, f.held...)
	}
	f.held = f.held[:0]
}
