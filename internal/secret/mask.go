package secret

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
)

const markerStart = "[masked:"

func (s *Set) markerEnd() string { return ":" + s.salt + "]" }

func (s *Set) patterns() (patterns []pattern) {
	var kept []pattern
	for _, secret := range slices.Concat(s.secrets, s.passing) {
		marker := markerStart + secret.Name + s.markerEnd()
		patterns = append(patterns, forms(secret.Value, marker)...)
		kept = append(kept, keep(marker), keep(secret.Placeholder))
	}
	return append(patterns, kept...)
}

// Mask replaces each secret in text, plain or encoded, with its marker,
// [masked:NAME:salt]. Markers and placeholders are left as they are.
func (s *Set) Mask(text string) string {
	if s.Empty() {
		return text
	}
	return s.forward().String(text)
}

// MaskEnd is Mask for text that was cut at its end: it also masks the last
// bytes, if there are four or more that begin a secret.
func (s *Set) MaskEnd(text []byte) []byte {
	if s.Empty() {
		return text
	}
	return s.forward().cutShort(text)
}

// MaskStart is MaskEnd for text that was cut at its start.
func (s *Set) MaskStart(text []byte) []byte {
	if s.Empty() {
		return text
	}
	return reversed(s.backward().cutShort(reversed(text)))
}

func reversed[T string | []byte](text T) []byte {
	out := append([]byte(nil), text...)
	slices.Reverse(out)
	return out
}

// MaskJSON masks the strings of a JSON text, which stays valid. A string that
// holds bytes in base64 is no exception, and will not decode once masked.
func (s *Set) MaskJSON(data []byte) []byte {
	if s.Empty() {
		return data
	}
	out := make([]byte, 0, len(data))
	for {
		start := bytes.IndexByte(data, '"')
		if start < 0 {
			return append(out, data...)
		}
		end := start + 1
		for ; end < len(data) && data[end] != '"'; end++ {
			if data[end] == '\\' {
				end++
			}
		}
		end = min(end+1, len(data))
		out = append(append(out, data[:start]...), s.maskLiteral(data[start:end])...)
		data = data[end:]
	}
}

// maskLiteral decodes first, so that no escape is cut in two and none hides a secret.
func (s *Set) maskLiteral(literal []byte) []byte {
	var text string
	if json.Unmarshal(literal, &text) != nil {
		return []byte(s.Mask(string(literal)))
	}
	if masked := s.Mask(text); masked != text {
		return []byte(`"` + jsonEscape(masked, false) + `"`)
	}
	return literal
}

// Writer returns a writer that masks on the way to w, however the text is
// split. It holds back only what could be the beginning of a secret, until the
// next Write or Close. Close does not close w.
func (s *Set) Writer(w io.Writer) io.WriteCloser { return &writer{to: w, scan: s.forward().scanner()} }

// CheckWrite refuses text that holds a marker of this project's, even that of
// a secret since removed. Written to a file, it would take the value's place.
func (s *Set) CheckWrite(text []byte) error {
	if s.salt == "" {
		return nil
	}
	for {
		before, after, found := bytes.Cut(text, []byte(s.markerEnd()))
		if !found {
			return nil
		}
		if start := bytes.LastIndex(before, []byte(markerStart)); start >= 0 {
			if name := string(before[start+len(markerStart):]); isName(name) {
				return fmt.Errorf("the text holds the marker that hides the secret %s, and writing it would put the marker in place of the value; "+
					"edit around it, or write the value from a command with $%[1]s", name)
			}
		}
		text = after
	}
}
