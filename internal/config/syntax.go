package config

import (
	"errors"
	"strings"
	"unicode/utf8"
)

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
