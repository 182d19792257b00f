package hostcmd

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"sandbox-mcp/shell"
)

// word is one argument of a pattern, or one of its marks.
type word struct {
	pieces []string // the text around its wildcards
	mark   string
}

// The marks, which count only when they are not quoted.
const (
	markRest = "..."
	markThen = "&&"
)

func literal(text string) word { return word{pieces: []string{text}} }

// text returns the word if it stands for only itself.
func (w word) text() (string, bool) { return strings.Join(w.pieces, ""), len(w.pieces) == 1 }

func (w word) String() string {
	if w.mark != "" {
		return w.mark
	}
	quoted := make([]string, len(w.pieces))
	for i, piece := range w.pieces {
		if piece != "" || len(w.pieces) == 1 {
			quoted[i] = quote(piece)
		}
	}
	return strings.Join(quoted, "*")
}

// quote shows where text begins and ends, and spells out every character that could hide or reorder others.
func quote(text string) string {
	const plain = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-./:@+,=%"
	switch {
	case !printable(text):
		return "$" + strconv.QuoteToASCII(text)
	case text == "" || text == markRest || strings.Trim(text, plain) != "":
		return shell.Quote(text)
	default:
		return text
	}
}

func printable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) })
}

// split reads words as a shell would, but expands nothing.
func split(line string) (words []word, _ error) {
	if !printable(line) {
		return nil, errors.New("it holds a line end, a tab or an invisible character; type it on one line, with plain spaces")
	}
	for line = strings.TrimLeft(line, " "); line != ""; line = strings.TrimLeft(line, " ") {
		if first, rest, _ := strings.Cut(line, " "); first == markRest || first == markThen {
			words, line = append(words, word{mark: first}), rest
			continue
		}
		w, rest, err := firstWord(line)
		if err != nil {
			return nil, err
		}
		words, line = append(words, w), rest
	}
	return words, nil
}

func firstWord(line string) (w word, rest string, _ error) {
	w = literal("")
	for line != "" && line[0] != ' ' {
		first, text := line[:1], line[:1]
		switch line = line[1:]; {
		case first == "*":
			w.pieces, text = append(w.pieces, ""), ""
		case first == `\` && line != "":
			text, line = line[:1], line[1:]
		case first == "'" || first == `"`:
			var closed bool
			if text, line, closed = strings.Cut(line, first); !closed {
				return w, "", fmt.Errorf("a %s is not closed", first)
			}
		case strings.ContainsAny(first, "|&;<>()$`"):
			return w, "", fmt.Errorf("no shell runs it, so %s would mean nothing; allow each program by itself, or quote the character", first)
		}
		w.pieces[len(w.pieces)-1] += text
	}
	return w, line, nil
}
