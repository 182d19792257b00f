package confedit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"sandbox-mcp/internal/config"
)

// tomlDocument changes its text in place, and parses it again after each change.
type tomlDocument struct {
	source     []byte
	newline    string
	tree       map[string]any
	statements []statement
}

// statement is a header, or a key with its value. Offsets are into the source.
type statement struct {
	path              []string
	start, value, end int // value is 0 for a header
	table             int // how much of path the header or inline table around it gives
	inline            bool
}

func (s statement) isHeader() bool { return s.value == 0 }

func parseTOML(text []byte, newline string) (*tomlDocument, error) {
	d := &tomlDocument{source: text, newline: newline}
	if err := toml.Unmarshal(text, &d.tree); err != nil {
		if line, cause := config.ExplainTOML(text, err); line > 0 {
			err = fmt.Errorf("line %d: %w", line, cause)
		}
		return nil, err
	}
	var parser unstable.Parser
	var table []string
	for parser.Reset(text); parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			d.record(node, table, false)
		} else {
			table = d.record(node, nil, false)
		}
	}
	return d, parser.Error()
}

// record notes the statement at node and any within it, and returns its path.
func (d *tomlDocument) record(node *unstable.Node, table []string, inline bool) []string {
	s := statement{path: slices.Clone(table), table: len(table), inline: inline}
	for parts := node.Key(); parts.Next(); {
		part := parts.Node()
		s.path, s.start = append(s.path, string(part.Data)), int(part.Raw.Offset)
		s.end = s.start + int(part.Raw.Length)
	}
	if node.Kind == unstable.KeyValue {
		s.value = len(d.source) - len(bytes.TrimLeft(d.source[s.end:], " \t="))
		s.start, s.end = int(node.Raw.Offset), int(node.Raw.Offset+node.Raw.Length)
	}
	d.statements = append(d.statements, s)
	if !s.isHeader() && node.Value().Kind == unstable.InlineTable {
		for children := node.Value().Children(); children.Next(); {
			d.record(children.Node(), s.path, true)
		}
	}
	return s.path
}

func (d *tomlDocument) text() []byte { return d.source }

func (d *tomlDocument) get(path []string) (json.RawMessage, error) {
	var value any = d.tree
	for _, name := range path {
		table, _ := value.(map[string]any)
		if value = table[name]; value == nil {
			return nil, nil
		}
	}
	return json.Marshal(value)
}

func (d *tomlDocument) splice(start, end int, text string) error {
	changed, err := parseTOML(slices.Concat(d.source[:start], []byte(text), d.source[end:]), d.newline)
	if err == nil {
		*d = *changed
	}
	return err
}

// lineEnd returns where the line that holds offset ends, before its newline.
func (d *tomlDocument) lineEnd(offset int) int {
	if i := bytes.IndexAny(d.source[offset:], "\r\n"); i >= 0 {
		return offset + i
	}
	return len(d.source)
}

func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

func dottedKey(path []string) string {
	parts := slices.Clone(path)
	for i, part := range parts {
		if part == "" || strings.Trim(strings.ToLower(part), "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
			parts[i] = strconv.Quote(part)
		}
	}
	return strings.Join(parts, ".")
}

// set writes a key in the way that its table is written: under a header, with dots, or in braces.
func (d *tomlDocument) set(path []string, literal json.RawMessage) error {
	parent := path[:len(path)-1]
	assignment := func(table int) string { return dottedKey(path[table:]) + " = " + string(literal) }
	if i := slices.IndexFunc(d.statements, func(s statement) bool { return !s.isHeader() && slices.Equal(s.path, path) }); i >= 0 {
		return d.replace(d.statements[i], literal)
	}
	for _, s := range slices.Backward(d.statements) {
		switch {
		case s.isHeader() && slices.Equal(s.path, parent):
			return d.splice(d.lineEnd(s.end), d.lineEnd(s.end), d.newline+assignment(len(parent)))
		case s.isHeader():
		case d.source[s.value] == '{' && hasPrefix(parent, s.path):
			text := " " + assignment(len(s.path))
			if len(bytes.Trim(d.source[s.value:s.end], "{ }")) > 0 {
				text += ","
			}
			return d.splice(s.value+1, s.value+1, text)
		case !s.inline && s.table <= len(parent) && hasPrefix(s.path, parent):
			return d.splice(d.lineEnd(s.end), d.lineEnd(s.end), d.newline+assignment(s.table))
		}
	}
	text := "[" + dottedKey(parent) + "]" + d.newline + assignment(len(parent)) + d.newline
	if len(d.source) > 0 {
		text = d.newline + text
	}
	return d.splice(len(d.source), len(d.source), text)
}

// replace keeps the comments in a list that only grows at its front.
func (d *tomlDocument) replace(s statement, literal json.RawMessage) error {
	old, _ := d.get(s.path) // what is not JSON is replaced whole
	if len(old) > len("[]") && old[0] == '[' {
		if front, grows := bytes.CutSuffix(literal, append([]byte(","), old[1:]...)); grows {
			return d.splice(s.value, s.value+1, string(front)+", ")
		}
	}
	return d.splice(s.value, s.end, string(literal))
}

func (d *tomlDocument) remove(path []string) error {
	source := slices.Clone(d.source)
	for _, s := range slices.Backward(d.statements) {
		if s.inline || !hasPrefix(s.path, path) {
			continue
		}
		start, end := bytes.LastIndexByte(source[:s.start], '\n')+1, d.lineEnd(s.end)
		if s.isHeader() && bytes.HasSuffix(source[:start], []byte("\n"+d.newline)) {
			start -= len(d.newline)
		}
		rest := bytes.TrimPrefix(bytes.TrimPrefix(source[end:], []byte("\r")), []byte("\n"))
		source = append(source[:start], rest...)
	}
	if err := d.splice(0, len(d.source), string(source)); err != nil {
		return err
	}
	if left, _ := d.get(path); left != nil {
		return errors.New("it is written in braces with others; remove it by hand")
	}
	return nil
}
