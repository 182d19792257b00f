package clip

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

var (
	anyWrites = rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 0, 80), 0, 12)
	anyLimit  = rapid.IntRange(0, 200)
)

func noFile() (*os.File, error) { return nil, os.ErrPermission }

func filled(limit int, create func() (*os.File, error), writes ...[]byte) *Buffer {
	b := NewBuffer(limit, create)
	for _, p := range writes {
		_, _ = b.Write(p) // never fails
	}
	return b
}

func shown(o Output) int { return len(o.Head) + len(o.Tail) }

func TestBufferAccountsForEveryByte(t *testing.T) {
	path := filepath.Join(t.TempDir(), "whole")
	rapid.Check(t, func(t *rapid.T) {
		writes, capacity := anyWrites.Draw(t, "writes"), anyLimit.Draw(t, "capacity")
		limit, whole := rapid.IntRange(0, capacity).Draw(t, "limit"), bytes.Join(writes, nil)
		out := filled(capacity, func() (*os.File, error) { return os.Create(path) }, writes...).Finish(limit)
		if shown(out) != min(limit, len(whole)) || shown(out)+int(out.Omitted) != len(whole) ||
			!bytes.HasPrefix(whole, out.Head) || !bytes.HasSuffix(whole, out.Tail) {
			t.Fatalf("got %+v from %v", out, whole)
		}
		if (out.File != "") != (out.Omitted > 0) {
			t.Fatalf("%d bytes were omitted, and the file is %q", out.Omitted, out.File)
		}
		if saved, err := os.ReadFile(out.File); out.File != "" && !bytes.Equal(saved, whole) {
			t.Fatalf("the file holds %v (%v), want %v", saved, err, whole)
		}
	})
}

func TestTwoBuffersUseTheWholeLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := anyLimit.Draw(t, "limit")
		a, b := filled(limit, noFile, anyWrites.Draw(t, "a")...), filled(limit, noFile, anyWrites.Draw(t, "b")...)
		sizeA, sizeB := int(a.Len()), int(b.Len())
		outA, outB := FinishBoth(a, b, limit)
		if shown(outA)+shown(outB) != min(limit, sizeA+sizeB) || shown(outA) < min(sizeA, limit/2) || shown(outB) < min(sizeB, limit/2) {
			t.Fatalf("shows %d of %d and %d of %d bytes", shown(outA), sizeA, shown(outB), sizeB)
		}
	})
}

func TestTextIsCutBetweenCharacters(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole := rapid.StringOfN(rapid.RuneFrom([]rune("aé世😀")), 2, 100, -1).Draw(t, "whole")
		limit := rapid.IntRange(0, len(whole)-1).Draw(t, "limit")
		text, replaced := filled(limit, noFile, []byte(whole)).Finish(limit).Text(limit)
		lines := strings.Split(text, "\n")
		if replaced || len(lines) != 3 || !strings.HasPrefix(whole, lines[0]) || !strings.HasSuffix(whole, lines[2]) ||
			lines[1] != fmt.Sprintf("[... %d bytes omitted ...]", len(whole)-len(lines[0])-len(lines[2])) {
			t.Fatalf("got %q, replaced %t", text, replaced)
		}
	})
}

func TestTextOfAnyOutputIsValidAndBounded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const marker = 300 // with the longest file name that is shown
		some := rapid.SliceOfN(rapid.Byte(), 0, 2000)
		out := Output{
			Head: some.Draw(t, "head"), Tail: some.Draw(t, "tail"),
			Omitted: rapid.Int64().Draw(t, "omitted"), File: string(some.Draw(t, "file")),
		}
		limit := anyLimit.Draw(t, "limit")
		if text, _ := out.Text(limit); !utf8.ValidString(text) || strings.Contains(text, "\x00") || utf8.RuneCountInString(text) > limit+marker {
			t.Fatalf("got %q", text)
		}
	})
}

func TestLastLines(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, n := rapid.StringOf(rapid.RuneFrom([]rune("a\n"))).Draw(t, "text"), rapid.IntRange(0, 5).Draw(t, "n")
		lines := strings.SplitAfter(text, "\n")
		if lines[len(lines)-1] == "" {
			lines = lines[:len(lines)-1]
		}
		if n > 0 {
			lines = lines[max(0, len(lines)-n):]
		}
		if got, want := string(LastLines([]byte(text), n)), strings.Join(lines, ""); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func FuzzText(f *testing.F) {
	f.Add([]byte("a\xe2\x82"), []byte("\x82\x00"), int64(-1), "\xff", uint8(3))
	f.Fuzz(func(t *testing.T, head, tail []byte, omitted int64, file string, limit uint8) {
		text, _ := Output{Head: head, Tail: tail, Omitted: omitted, File: file}.Text(int(limit))
		if !utf8.ValidString(text) || strings.Contains(text, "\x00") || len(text) > 3*(int(limit)+200)+100 {
			t.Errorf("%q", text)
		}
	})
}
