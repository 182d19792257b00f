package secret

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf16"
)

const (
	minPiece = 4 // less of a secret than this is never masked
	minLine  = 8 // a shorter line of a secret is too likely to be ordinary text
)

// forms returns a pattern for each way that programs commonly write value.
func forms(value, with string) (patterns []pattern) {
	add := func(wraps bool, texts ...string) {
		for _, text := range texts {
			if len(text) >= minPiece {
				patterns = append(patterns, pattern{text: text, with: with, wraps: wraps})
			}
		}
	}
	// The second is the value after a trip through a JSON string, and the third through a terminal.
	add(false, value, string([]rune(value)), strings.ReplaceAll(value, "\n", "\r\n"))
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); len(line) >= minLine {
			add(false, line, string([]rune(line)))
		}
	}
	add(false, urlForms(value)...)
	add(false, jsonForms(value)...)
	add(true, base64Forms(value)...)
	return patterns
}

// base64Forms covers the three places in a group of bytes where value may
// start. It leaves out the characters that share their bits with a neighbour,
// unless value comes last and so has none after it.
func base64Forms(value string) (texts []string) {
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		for before := range 3 {
			text := encoding.EncodeToString(append(make([]byte, before, before+len(value)), value...))
			start, end := (before*8+5)/6, (before+len(value))*8/6
			texts = append(texts, text[start:max(start, end)], strings.TrimRight(text[start:], "="), text[start:])
		}
	}
	return texts
}

// urlForms covers the encoders' differing ideas of which punctuation needs no escape.
func urlForms(value string) (texts []string) {
	styles := []struct{ plain, space string }{
		{"~", "+"},                   // a query
		{"~", "%20"},                 // RFC 3986, curl and jq
		{"~$&+=:@", "%20"},           // a segment of a path, in Go
		{"~/", "%20"},                // a path, in Python
		{"~!'()*", "%20"},            // encodeURIComponent
		{"~!'()*;,/?:@&=+$#", "%20"}, // encodeURI
		{"*", "+"},                   // a browser's form, and Java
		{"~$&+,;=", "%20"},           // the password of a URL, in Go
	}
	if len(value) > 8<<10 {
		styles = styles[:4] // each costs memory, and little this long fits in a URL
	}
	for _, style := range styles {
		plain := letters + digits + "-_." + style.plain
		for _, hex := range []string{"0123456789ABCDEF", "0123456789abcdef"} {
			var text []byte
			for _, b := range []byte(value) {
				switch {
				case strings.IndexByte(plain, b) >= 0:
					text = append(text, b)
				case b == ' ':
					text = append(text, style.space...)
				default:
					text = append(text, '%', hex[b>>4], hex[b&15])
				}
			}
			texts = append(texts, string(text))
		}
	}
	return texts
}

// jsonForms covers the least escaping, Go's, Python's and PHP's.
func jsonForms(value string) []string {
	least := jsonEscape(value, false)
	var ascii strings.Builder
	for _, unit := range utf16.Encode([]rune(least)) {
		if unit <= '~' {
			ascii.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&ascii, `\u%04x`, unit)
		}
	}
	return []string{least, jsonEscape(value, true), ascii.String(), strings.ReplaceAll(ascii.String(), "/", `\/`)}
}

// jsonEscape returns text as it stands between the quotes of a JSON string.
func jsonEscape(text string, html bool) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(html)
	_ = encoder.Encode(text) // a string, to memory
	return out.String()[1 : out.Len()-len("\"\n")]
}
