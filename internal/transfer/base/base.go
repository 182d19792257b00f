// Package base remembers what the host and a sandbox last had in common: for
// each path in the guest, where it came from, its state, and the content of
// small text files. Start from Open. A Base serves one caller at a time.
//
// On disk it is a folder of numbered segments, each written aside, renamed, and
// never changed, so a copy of a sandbox can share them by hard links.
package base

import (
	"crypto/sha256"
	"iter"
	"maps"
	"os"
	"path"
	"strings"

	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/tree/ignore"
)

// Origin pairs a folder of the host with one of the guest, or one file with another. Paths are absolute and clean.
type Origin struct {
	Host, Guest string
	Single      bool
	Rules       ignore.Rules
}

// HostPath maps a guest path at or below the origin.
func (o *Origin) HostPath(guestPath string) string { return path.Join(o.Host, o.Name(guestPath)) }

// GuestPath maps a path from the origin's root.
func (o *Origin) GuestPath(name string) string {
	if o.Single || name == "" {
		return o.Guest
	}
	return strings.TrimSuffix(o.Guest, "/") + "/" + name
}

// Name undoes GuestPath.
func (o *Origin) Name(guestPath string) string {
	return strings.TrimPrefix(guestPath[len(o.Guest):], "/")
}

// Record is one path as both sides had it.
type Record struct {
	tree.State
	Origin                *Origin
	Time                  int64 // on the host
	HostStamp, GuestStamp tree.Stamp
	Content               Location

	segment int // that has this record
}

// Location says where a file's content is kept. Zero is nowhere.
type Location struct {
	Segment int
	Offset  int64
}

// Base is the records of one sandbox, by absolute guest path.
type Base struct {
	dir      string
	origins  map[originKey]*Origin
	records  map[string]*Record
	deleted  map[string]int // the segment that says so
	segments []segment      // oldest first
}

type originKey struct {
	host, guest string
	single      bool
}

// Origin returns the one Origin for a pair of paths, with o's rules from now on.
func (b *Base) Origin(o Origin) *Origin {
	key := originKey{o.Host, o.Guest, o.Single}
	if b.origins[key] == nil {
		b.origins[key] = new(Origin)
	}
	*b.origins[key] = o
	return b.origins[key]
}

// Get returns nil for a path that has no record. Change a record only through a Batch.
func (b *Base) Get(guestPath string) *Record { return b.records[guestPath] }

// All returns every record, in no order.
func (b *Base) All() iter.Seq2[string, *Record] { return maps.All(b.records) }

// Len returns the number of records.
func (b *Base) Len() int { return len(b.records) }

// OriginAbove returns the origin of the nearest folder above a path that has one, or nil.
func (b *Base) OriginAbove(guestPath string) *Origin {
	for guestPath != "/" {
		guestPath = path.Dir(guestPath)
		if r := b.records[guestPath]; r != nil && !r.Origin.Single {
			return r.Origin
		}
	}
	return nil
}

// Content returns a file's content, if it was kept and is undamaged.
func (b *Base) Content(r *Record) ([]byte, bool) {
	f, err := os.Open(b.segmentFile(r.Content.Segment))
	if err != nil {
		return nil, r.Size == 0
	}
	defer f.Close()
	content := make([]byte, r.Size)
	_, err = f.ReadAt(content, r.Content.Offset)
	return content, err == nil && sha256.Sum256(content) == r.Digest
}
