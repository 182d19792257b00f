// Package containerfile reads a Containerfile into stages of instructions, and
// expands the variables in their words. Start from Parse. It refuses, with the
// line, whatever a build could not do; doing the rest is package build's.
//
// BuildKit's own parser would add protobuf, 2 MB and half a millisecond to every
// start of the program. Only its lexer is used, and a test compares the parsers.
package containerfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The limits on a Containerfile.
const (
	MaxSize         = 1 << 20
	maxInstructions = 2000
)

// Instruction is one logical line, with its variables not yet expanded.
type Instruction struct {
	Line     int    // the first
	Name     string // in capitals
	Flags    map[string]string
	Rest     string   // what follows the flags
	List     []string // that, if it is a JSON list
	Heredocs []Heredoc
}

// Heredoc is text that follows an instruction.
type Heredoc struct {
	Name, Content string
	Expand        bool // its name was not quoted
	Chomp         bool // <<-
}

// Text returns the content as a shell would pass it on.
func (h Heredoc) Text() string {
	if !h.Chomp {
		return h.Content
	}
	var text strings.Builder
	for line := range strings.Lines(h.Content) {
		text.WriteString(strings.TrimLeft(line, "\t"))
	}
	return text.String()
}

// Fail says which instruction err is about.
func (in Instruction) Fail(err error) error {
	return fmt.Errorf("line %d: %.40s: %w", in.Line, in.Name, err)
}

type reader struct {
	lines  []string
	next   int
	escape byte
}

func newReader(text string) (*reader, error) {
	switch {
	case len(text) > MaxSize:
		return nil, fmt.Errorf("the Containerfile is over the limit of %d MiB; put large files in the context", MaxSize>>20)
	case strings.ContainsRune(text, 0) || !utf8.ValidString(text):
		return nil, errors.New("the Containerfile is not UTF-8 text; save it in that encoding")
	}
	r := &reader{lines: strings.Split(strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n"), "\n"), escape: '\\'}
	for i, line := range r.lines { // directives, which end at the first line that is none
		comment, isComment := strings.CutPrefix(strings.TrimSpace(line), "#")
		name, value, _ := strings.Cut(comment, "=")
		name, value = strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(value)
		if !isComment || value == "" || name != "escape" && name != "syntax" && name != "check" {
			break
		}
		if name == "escape" {
			if value != `\` && value != "`" {
				return nil, fmt.Errorf("line %d: the escape character must be \\ or `", i+1)
			}
			r.escape = value[0]
		}
	}
	return r, nil
}

func (r *reader) instructions() (all []Instruction, _ error) {
	for {
		line, number := r.logicalLine()
		if number == 0 {
			return all, nil
		}
		in, err := r.instruction(line, number)
		if err == nil && len(all) == maxInstructions {
			err = fmt.Errorf("a Containerfile may have at most %d instructions", maxInstructions)
		}
		if err != nil {
			return nil, in.Fail(err)
		}
		all = append(all, in)
	}
}

// logicalLine joins lines that end in the escape character, and skips comments and empty lines. At the end number is zero.
func (r *reader) logicalLine() (text string, number int) {
	var joined strings.Builder
	for r.next < len(r.lines) {
		line := r.lines[r.next]
		r.next++
		if trimmed := strings.TrimSpace(line); trimmed == "" || trimmed[0] == '#' {
			continue
		}
		if number == 0 {
			number = r.next
		}
		start, continued := strings.CutSuffix(strings.TrimRight(line, " \t"), string(r.escape))
		if !continued || strings.HasSuffix(start, string(r.escape)) {
			joined.WriteString(line)
			break
		}
		joined.WriteString(start)
	}
	return joined.String(), number
}

func cutWord(text string) (word, rest string) {
	text = strings.TrimSpace(text)
	if end := strings.IndexFunc(text, unicode.IsSpace); end >= 0 {
		return text[:end], strings.TrimSpace(text[end:])
	}
	return text, ""
}

func (r *reader) instruction(line string, number int) (in Instruction, err error) {
	name, rest := cutWord(line)
	in = Instruction{Line: number, Name: strings.ToUpper(name), Flags: map[string]string{}}
	for strings.HasPrefix(rest, "--") {
		flag := firstWord(rest, r.escape)
		if rest = strings.TrimSpace(rest[len(flag):]); flag == "--" {
			break
		}
		key, value, _ := strings.Cut(flag[2:], "=")
		in.Flags[key] = value
	}
	in.Rest = rest
	if strings.HasPrefix(rest, "[") && json.Valid([]byte(rest)) {
		if json.Unmarshal([]byte(rest), &in.List) != nil {
			return in, errors.New("a JSON list may hold only strings")
		}
		return in, nil
	}
	if in.Name == "RUN" || in.Name == "COPY" || in.Name == "ADD" {
		err = r.readHeredocs(&in)
	}
	return in, err
}

// firstWord returns text up to the first space that is not quoted or escaped.
func firstWord(text string, escape byte) string {
	var quote byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == escape && quote != '\'':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '\'' || c == '"':
			quote = c
		case c == ' ' || c == '\t':
			return text[:i]
		}
	}
	return text
}

// splitWords splits text at such spaces, and keeps the quotes.
func splitWords(text string, escape byte) (words []string) {
	for text = strings.TrimLeft(text, " \t"); text != ""; text = strings.TrimLeft(text, " \t") {
		word := firstWord(text, escape)
		words, text = append(words, word), text[len(word):]
	}
	return words
}

// heredocOf reads a word such as <<EOF or 3<<-"EOF".
func heredocOf(word string) (h Heredoc, ok bool) {
	name, ok := strings.CutPrefix(strings.TrimLeft(word, "0123456789"), "<<")
	name, h.Chomp = strings.CutPrefix(name, "-")
	if end := strings.IndexAny(name, ";|&>"); end >= 0 {
		name = name[:end]
	}
	h.Name = strings.NewReplacer(`"`, "", "'", "", `\`, "").Replace(name)
	h.Expand = h.Name == name
	return h, ok && h.Name != "" && !strings.Contains(name, "<") && !strings.Contains(name, "))")
}

// shellWords is splitWords that keeps "<< EOF" as one word, but not the shift in $((1 << 2)).
func shellWords(text string) (words []string) {
	open := 0
	for _, word := range splitWords(text, '\\') {
		if last := len(words) - 1; last >= 0 && open <= 0 && (words[last] == "<<" || words[last] == "<<-") {
			words[last] += word
			continue
		}
		open += strings.Count(word, "((") - strings.Count(word, "))")
		words = append(words, word)
	}
	return words
}

func (r *reader) readHeredocs(in *Instruction) error {
	if !strings.Contains(in.Rest, "<<") {
		return nil
	}
	for _, word := range shellWords(in.Rest) {
		h, ok := heredocOf(word)
		if !ok {
			continue
		}
		var content strings.Builder
		for ; ; r.next++ {
			if r.next == len(r.lines) {
				return fmt.Errorf("the heredoc never ends; it needs a line with only %.80s", h.Name)
			}
			line := r.lines[r.next]
			if line == h.Name || h.Chomp && strings.TrimLeft(line, "\t") == h.Name {
				break
			}
			content.WriteString(line + "\n")
		}
		r.next++
		h.Content = content.String()
		in.Heredocs = append(in.Heredocs, h)
	}
	return nil
}
