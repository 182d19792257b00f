// Package confedit changes single values in a person's settings file, JSON with
// comments or TOML, and leaves the rest of its bytes as they were. Start from Open.
package confedit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"sandbox-mcp/internal/hostfs"
)

// document is the text of a file. Values are JSON: a string or a list of them, which is TOML too.
type document interface {
	// get returns nil if nothing is at path.
	get(path []string) (json.RawMessage, error)
	// set makes the tables or objects on the way.
	set(path []string, value json.RawMessage) error
	// remove needs something to be at path.
	remove(path []string) error
	text() []byte
}

// File is a settings file, as changed since it was opened.
type File struct {
	Path string

	doc      document
	original []byte // nil if there was no file
	changed  bool
}

const byteOrderMark = "\ufeff"

// Format is the language of a file.
type Format int

// The formats.
const (
	JSON Format = iota // with comments and trailing commas
	TOML
)

// Open reads the file at path. A missing one is empty.
func Open(path string, format Format) (*File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file", path)
	}
	original, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if bytes.IndexByte(original, 0) >= 0 {
		return nil, fmt.Errorf("%s is not UTF-8 text; save it as that", path)
	}
	f := &File{Path: path, original: original}
	text, newline := bytes.TrimPrefix(original, []byte(byteOrderMark)), "\n"
	if bytes.Contains(text, []byte("\r\n")) {
		newline = "\r\n"
	}
	if format == TOML {
		f.doc, err = parseTOML(text, newline)
	} else {
		f.doc, err = parseJSON(text, newline)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func (f *File) fault(path []string, err error) error {
	return fmt.Errorf("%s: %s: %w", f.Path, strings.Join(path, "."), err)
}

// Get returns the value at path, decoded as if it were JSON, or nil if there is none.
func Get[T any](f *File, path ...string) (value *T, _ error) {
	raw, err := f.doc.get(path)
	if err == nil && raw != nil {
		err = json.Unmarshal(raw, &value)
	}
	if err != nil {
		return nil, f.fault(path, err)
	}
	return value, nil
}

// Set puts value at path. It changes nothing if that is there already, however it is spelt.
func Set[T string | []string](f *File, value T, path ...string) error {
	holds := func() bool {
		now, err := Get[T](f, path...)
		return err == nil && now != nil && reflect.DeepEqual(*now, value)
	}
	if holds() {
		return nil
	}
	f.changed = true
	encoded, _ := json.Marshal(value) // plain data
	if err := f.doc.set(path, encoded); err != nil {
		return f.fault(path, err)
	}
	if !holds() {
		return f.fault(path, fmt.Errorf("cannot be set to %s as the file is written", encoded))
	}
	return nil
}

// Remove takes out what is at path, if anything is.
func (f *File) Remove(path ...string) error {
	raw, err := f.doc.get(path)
	if err == nil && raw != nil {
		f.changed, err = true, f.doc.remove(path)
	}
	if err != nil {
		return f.fault(path, err)
	}
	return nil
}

// Changed reports whether Save would write.
func (f *File) Changed() bool { return f.changed }

// Save replaces the file, whole or not at all, keeping its mode and any link to
// it. It first copies an existing file to backup, which is never an older backup's name.
func (f *File) Save() (backup string, err error) {
	if !f.changed {
		return "", nil
	}
	text := f.doc.text()
	if bytes.HasPrefix(f.original, []byte(byteOrderMark)) {
		text = append([]byte(byteOrderMark), text...)
	}
	if !hostfs.Exists(f.Path) {
		if err := os.MkdirAll(filepath.Dir(f.Path), 0o700); err != nil {
			return "", err
		}
		return "", hostfs.WriteFile(f.Path, text)
	}
	target, err := filepath.EvalSymlinks(f.Path)
	if err != nil {
		return "", fmt.Errorf("follow the link %s: %w", f.Path, err)
	}
	info, err := os.Stat(target)
	if err != nil {
		return "", err
	}
	if info.Mode().Perm()&0o200 == 0 {
		return "", fmt.Errorf("%s is read-only", target)
	}
	backup = f.Path + ".bak"
	for n := 2; hostfs.Exists(backup); n++ {
		backup = fmt.Sprint(f.Path, ".bak", n)
	}
	if err := hostfs.WriteFile(backup, f.original); err != nil {
		return "", fmt.Errorf("back up %s: %w", f.Path, err)
	}
	if err := hostfs.WriteFile(target, text); err != nil {
		return backup, err
	}
	return backup, os.Chmod(target, info.Mode().Perm())
}
