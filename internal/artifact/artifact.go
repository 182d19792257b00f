// Package artifact keeps, for a while, the files that one-shot runs made.
// Start from Store. A file's name comes from a guest, so on the host each file
// has only a number, and the name is data in its run's index.
package artifact

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Scheme starts the URI of every artifact.
const Scheme = "sandbox-run"

// Lifetime is how long an artifact is kept, unless newer ones need its room.
const Lifetime = time.Hour

// The most that is kept.
const (
	MaxFileSize = 32 << 20
	MaxRunSize  = 256 << 20
	maxSize     = 1 << 30
	maxRuns     = 500
)

const indexFile = "index.json"

// File is one file that a run made.
type File struct {
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
	URI    string `json:"uri,omitempty"` // empty if it was too large to keep
}

// Store is the artifacts of one project, in a folder that all projects share.
type Store struct{ Dir, Project string }

// index describes a run. It is written last.
type index struct {
	Project string
	Files   []File
}

// run is a run's folder, whose name says all that pruning needs: "TIME-RANDOM",
// with "-SIZE" once it is complete.
type run string

func (r run) field(i int) int64 {
	fields := strings.Split(string(r), "-")
	if i >= len(fields) {
		return 0
	}
	n, _ := strconv.ParseInt(fields[i], 36, 64) // what is not a run is as old as can be
	return n
}

func (r run) expired() bool { return time.Since(time.UnixMilli(r.field(0))) > Lifetime }
func (r run) size() int64   { return r.field(2) }

// runs returns the newest first.
func (s Store) runs() (runs []run) {
	entries, _ := os.ReadDir(s.Dir) // there may be none
	for _, entry := range slices.Backward(entries) {
		runs = append(runs, run(entry.Name()))
	}
	return runs
}

func (s Store) path(r run, name string) string { return filepath.Join(s.Dir, string(r), name) }

func (s Store) files(r run) []File {
	var i index
	data, _ := os.ReadFile(s.path(r, indexFile)) // it may be incomplete, or just pruned
	if r.expired() || json.Unmarshal(data, &i) != nil || i.Project != s.Project {
		return nil
	}
	return i.Files
}

// List returns the artifacts that can be read, from the newest run back, up to limit.
func (s Store) List(limit int) (files []File) {
	for _, r := range s.runs() {
		files = append(files, slices.DeleteFunc(s.files(r), func(f File) bool { return f.URI == "" })...)
		if len(files) >= limit {
			return files[:limit]
		}
	}
	return files
}

// Read returns an artifact, or an error that wraps fs.ErrNotExist.
func (s Store) Read(uri string) (File, []byte, error) {
	id, _, _ := strings.Cut(strings.TrimPrefix(uri, Scheme+"://"), "/")
	for _, r := range s.runs() {
		if !strings.HasPrefix(string(r), id+"-") {
			continue
		}
		for i, file := range s.files(r) {
			if file.URI == uri {
				data, err := os.ReadFile(s.path(r, strconv.Itoa(i)))
				return file, data, err
			}
		}
	}
	return File{}, nil, fmt.Errorf("%w: an artifact is kept for %.0f minutes at most; run the code again", fs.ErrNotExist, Lifetime.Minutes())
}

// Prune removes the runs that have expired, and the oldest of those that take too much room.
func (s Store) Prune() {
	var size int64
	for i, r := range s.runs() {
		if size += r.size(); r.expired() || i >= maxRuns || size > maxSize {
			_ = os.RemoveAll(s.path(r, "")) // the next run tries again
		}
	}
}
