package cli

import (
	"bytes"
	"regexp"
	"testing"
)

// filtered passes text through a filter in pieces of the given size.
func filtered(text []byte, wholeScreen bool, piece int) string {
	var out bytes.Buffer
	f := &escapeFilter{to: &out, wholeScreen: wholeScreen}
	for ; len(text) > 0; text = text[min(piece, len(text)):] {
		_, _ = f.Write(text[:min(piece, len(text))])
	}
	return out.String()
}

var escapeCases = []struct{ name, text, onScreen, onLine string }{
	{"text", "é £5 日本\r\n\ta\b", "é £5 日本\r\n\ta\b", "é £5 日本\r\n\ta\b"},
	{"colours", "\x1b[1;31mred\x1b[m\x1b[K", "\x1b[1;31mred\x1b[m\x1b[K", "\x1b[1;31mred\x1b[m\x1b[K"},
	{"drawing", "\x1b[?1049h\x1b[2J\x1b(B\x1b7x", "\x1b[?1049h\x1b[2J\x1b(B\x1b7x", "x"},
	{"clipboard", "a\x1b]52;c;aGk=\ab", "ab", "ab"},
	{"link", "\x1b]8;;file:///x\x1b\\name\x1b]8;;\x1b\\", "name", "name"},
	{"through tmux", "\x1bPtmux;\x1b\x1b]52;c;aGk=\a\x1b\\b", "b", "b"},
	{"title report", "a\x1b[21tb", "ab", "ab"},
	{"a control within", "\x1b\r]0;x\a", "\r]0;x\a", "\r]0;x\a"},
	{"C1", "a\u009d0;x\xc2\u009d\x9d", "a0;x\x9d", "a0;x\x9d"},
	{"a string with no end", "\x1b]0;x\nnext", "next", "next"},
}

func TestEscapeFilter(t *testing.T) {
	for _, c := range escapeCases {
		for _, piece := range []int{1, 1000} {
			if got := filtered([]byte(c.text), true, piece); got != c.onScreen {
				t.Errorf("%s, with the whole screen: got %q, want %q", c.name, got, c.onScreen)
			}
			if got := filtered([]byte(c.text), false, piece); got != c.onLine {
				t.Errorf("%s: got %q, want %q", c.name, got, c.onLine)
			}
		}
	}
}

func FuzzEscapeFilter(f *testing.F) {
	for _, c := range escapeCases {
		f.Add([]byte(c.text), true)
	}
	opener := regexp.MustCompile(`\x1b[\x00-\x1f\x7f]*[\]PX^_k]|[\x{80}-\x{9f}]|\x1b\[[0-?]*t`)
	f.Fuzz(func(t *testing.T, text []byte, wholeScreen bool) {
		if got := filtered(text, wholeScreen, 1); opener.MatchString(got) {
			t.Errorf("%q came out as %q", text, got)
		}
	})
}
