// Package image keeps OCI images in a content-addressed store that several
// processes share. Start from Open. It stores blobs and streams layers, but
// never unpacks one: that is the agent's job, inside a sandbox. It knows images
// only by digest and leaves their names to the caller.
//
// The store's folder holds:
//
//	blobs/HEX        manifests, configs and layers, by SHA-256
//	partial/ID/      blobs of a pull, import or draft that has not finished
//	partial/ID.lock  held for as long as that one runs
//	lock             shared by Hold, exclusive in Collect
package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"sandbox-mcp/internal/hostfs"
)

// ErrNotFound is returned by Get when the store lacks the image.
var ErrNotFound = errors.New("not in the image store")

// Store is a folder of images. It is safe for concurrent use.
type Store struct{ dir string }

// Open returns the store in dir, which is made when first written to.
func Open(dir string) *Store { return &Store{dir} }

func (s *Store) blobDir() string            { return filepath.Join(s.dir, "blobs") }
func (s *Store) partialDir() string         { return filepath.Join(s.dir, "partial") }
func (s *Store) lockFile() string           { return filepath.Join(s.dir, "lock") }
func (s *Store) blob(digest v1.Hash) string { return filepath.Join(s.blobDir(), digest.Hex) }

// Get describes the image with that manifest digest. It reads no layer.
func (s *Store) Get(digest string) (*Image, error) {
	doc, err := s.read(digest)
	if errors.Is(err, fs.ErrNotExist) {
		err = ErrNotFound
	}
	if err != nil {
		return nil, fmt.Errorf("image %s: %w", digest, err)
	}
	return doc.image(), nil
}

func (s *Store) read(digest string) (*document, error) {
	hash, err := v1.NewHash(digest)
	if err != nil {
		return nil, err
	}
	manifest, err := os.ReadFile(s.blob(hash))
	if err != nil {
		return nil, err
	}
	return parseDocument(manifest, func(config v1.Hash) ([]byte, error) { return os.ReadFile(s.blob(config)) })
}

// Hold keeps Collect waiting until it is closed. Take it before Pull or Import
// and keep it until the new digest is recorded where Collect's keep will see it.
func (s *Store) Hold(ctx context.Context) (io.Closer, error) {
	lock, err := hostfs.LockShared(ctx, s.lockFile())
	if err != nil {
		return nil, err
	}
	return lock, nil
}

// Roots is what Collect keeps, by digest.
type Roots struct{ Images, Layers []string }

// Collect deletes everything but the roots that keep returns, and reports the
// bytes freed. It calls keep once every Hold is closed, so the caller must not
// have one open.
func (s *Store) Collect(ctx context.Context, keep func() (Roots, error)) (freed int64, err error) {
	lock, err := hostfs.TryLock(s.lockFile())
	for pause := time.Millisecond; errors.Is(err, hostfs.ErrLocked); lock, err = hostfs.TryLock(s.lockFile()) {
		select { // polling, since a queued lock could hold up new Holds, and one may be nested in another
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(pause):
			pause = min(pause+time.Millisecond, 20*time.Millisecond)
		}
	}
	if err != nil {
		return 0, err
	}
	defer lock.Close()
	roots, err := keep()
	if err != nil {
		return 0, err
	}
	used := map[string]bool{}
	for _, digest := range roots.Layers {
		if hash, err := v1.NewHash(digest); err == nil {
			used[s.blob(hash)] = true
		}
	}
	for _, digest := range roots.Images {
		doc, err := s.read(digest)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return 0, fmt.Errorf("find the blobs of image %s: %w; remove it with `sandbox-mcp image rm`", digest, err)
		}
		for _, blob := range doc.blobs() {
			used[s.blob(blob)] = true
		}
	}
	remove := func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil || entry.IsDir() || used[path] {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			err = os.Remove(path)
		}
		if err == nil {
			freed += info.Size()
		}
		return err
	}
	err = errors.Join(filepath.WalkDir(s.blobDir(), remove), filepath.WalkDir(s.partialDir(), remove), os.RemoveAll(s.partialDir()))
	return freed, err
}
