package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = mega

// entry is a key or a table in the settings file.
type entry struct {
	file  string
	line  int
	path  []string
	value value
}

func (e entry) fault(err error) error {
	return fmt.Errorf("%s:%d: %s: %w", e.file, e.line, strings.Join(e.path, "."), err)
}

// readFile returns the file's entries in order. A missing file has none, unless
// it is required.
func readFile(file string, required bool) ([]entry, error) {
	data, err := readText(file)
	if errors.Is(err, fs.ErrNotExist) && !required {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read settings: %w", err)
	}
	// The decoder enforces all of TOML, such as no key twice; only the parser
	// below it knows the line of each key.
	if err := toml.Unmarshal(data, &struct{}{}); err != nil {
		if line, cause := ExplainTOML(data, err); line > 0 {
			return nil, fmt.Errorf("%s:%d: %w", file, line, cause)
		}
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	w := walker{file: file}
	w.parser.Reset(data)
	var table []string
	for w.parser.NextExpression() {
		node := w.parser.Expression()
		if node.Kind == unstable.KeyValue {
			err = w.keyValue(table, node)
		} else {
			table, err = w.header(node)
		}
		if err != nil {
			return nil, err
		}
	}
	return w.entries, w.parser.Error()
}

func readText(file string) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, int64(maxFileSize)+1))
	if err != nil {
		return nil, err
	}
	if Size(len(data)) > maxFileSize {
		return nil, fmt.Errorf("%s is over %s, too large for a settings file", file, maxFileSize)
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}

// walker flattens a document, so that headers, dotted keys and inline tables
// give the same entries.
type walker struct {
	file    string
	parser  unstable.Parser
	entries []entry
}

// entry starts the entry for node, as a table until it is given a value.
func (w *walker) entry(table []string, node *unstable.Node) entry {
	e := entry{file: w.file, path: slices.Clone(table), value: value{kind: unstable.Table, dir: filepath.Dir(w.file)}}
	for parts := node.Key(); parts.Next(); {
		e.path = append(e.path, string(parts.Node().Data))
		e.line = w.parser.Shape(parts.Node().Raw).Start.Line
	}
	return e
}

func (w *walker) header(node *unstable.Node) ([]string, error) {
	e := w.entry(nil, node)
	if node.Kind == unstable.ArrayTable {
		return nil, e.fault(errors.New("write a table's name in single [brackets]"))
	}
	w.entries = append(w.entries, e)
	return e.path, nil
}

func (w *walker) keyValue(table []string, node *unstable.Node) error {
	e, v := w.entry(table, node), node.Value()
	switch v.Kind {
	case unstable.InlineTable:
		w.entries = append(w.entries, e)
		for children := v.Children(); children.Next(); {
			if err := w.keyValue(e.path, children.Node()); err != nil {
				return err
			}
		}
		return nil
	case unstable.Array:
		for items := v.Children(); items.Next(); {
			item := items.Node()
			if item.Kind == unstable.Integer {
				e.value.numbers = true
			} else if item.Kind != unstable.String {
				return e.fault(errors.New("a list holds only text in quotes, or port numbers"))
			}
			e.value.texts = append(e.value.texts, scalarText(item))
		}
	default:
		e.value.texts = []string{scalarText(v)}
	}
	e.value.kind = v.Kind
	w.entries = append(w.entries, e)
	return nil
}

// scalarText spells an integer such as 30_000 or 0x10 in plain digits.
func scalarText(node *unstable.Node) string {
	s := string(node.Data)
	if n, err := strconv.ParseInt(s, 0, 64); err == nil && node.Kind == unstable.Integer {
		return strconv.FormatInt(n, 10)
	}
	return s
}
