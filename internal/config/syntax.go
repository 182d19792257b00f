package config

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
)

// ExplainTOML gives the line of a decoder's error in text, or zero if it has none, and the error with that line quoted.
func ExplainTOML(text []byte, err error) (line int, _ error) {
	bad, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return 0, err
	}
	line, _ = bad.Position()
	source := strings.TrimSpace(strings.Split(string(text), "\n")[line-1])
	return line, fmt.Errorf("%w, in %.80q", explainSyntax(source, err), source)
}

// explainSyntax names what editors and web pages do to a line, where the parser would name only a byte of it.
func explainSyntax(line string, err error) error {
	switch {
	case strings.Contains(line, "\r"):
		return errors.New("lines end in CR alone; save the file with LF or CRLF")
	case !utf8.ValidString(line):
		return errors.New("the text is not UTF-8; save the file as that")
	case strings.HasPrefix(line, "```"):
		return errors.New("a Markdown fence is not TOML; remove it and the one at the end")
	case strings.ContainsAny(line, "\u00a0\u202f\u200b\u3000"):
		return errors.New("a space here is not a plain one, as after copying from a web page; type the line again")
	case strings.ContainsAny(line, "“”‘’„"):
		return errors.New(`these quotes are curly; use plain " ones`)
	default:
		return err
	}
}
