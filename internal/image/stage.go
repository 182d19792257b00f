package image

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"sandbox-mcp/internal/hostfs"
)

// stage gathers the new blobs of one image beside the store, so that a pull or
// import that fails adds nothing to it.
type stage struct {
	store *Store
	dir   string
}

// add stores the image that fill stages.
func (s *Store) add(fill func(*stage) (*document, error)) (*Image, error) {
	s.dropAbandonedStages()
	st := &stage{s, filepath.Join(s.partialDir(), rand.Text())}
	lock, err := hostfs.TryLock(st.lockFile())
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	defer st.drop()
	if err := os.Mkdir(st.dir, 0o700); err != nil {
		return nil, err
	}
	doc, err := fill(st)
	if err != nil {
		return nil, err
	}
	if err := st.commit(doc); err != nil {
		return nil, err
	}
	return doc.image(), nil
}

// dropAbandonedStages removes what killed processes left. A stage's lock is
// taken before its folder is made, so a folder with a free lock has no owner.
func (s *Store) dropAbandonedStages() {
	entries, _ := os.ReadDir(s.partialDir())
	for _, entry := range entries {
		st := stage{s, filepath.Join(s.partialDir(), entry.Name())}
		if entry.IsDir() && !hostfs.HeldExclusively(st.lockFile()) {
			st.drop()
		}
	}
}

func (st *stage) lockFile() string           { return st.dir + ".lock" }
func (st *stage) blob(digest v1.Hash) string { return filepath.Join(st.dir, digest.Hex) }

// drop leaves whatever it cannot remove to Collect, which reports it.
func (st *stage) drop() {
	_ = os.RemoveAll(st.dir)
	_ = os.Remove(st.lockFile())
}

// put stages r under the digest that it turns out to have. It is safe for concurrent use.
func (st *stage) put(r io.Reader) (v1.Descriptor, error) {
	file, hash := filepath.Join(st.dir, rand.Text()), sha256.New()
	if err := hostfs.WriteFrom(file, io.TeeReader(r, hash)); err != nil {
		return v1.Descriptor{}, err
	}
	info, err := os.Stat(file)
	if err != nil {
		return v1.Descriptor{}, err
	}
	blob := v1.Descriptor{Digest: asDigest(hash.Sum(nil)), Size: info.Size()}
	return blob, os.Rename(file, st.blob(blob.Digest))
}

// commit moves the image's blobs into the store. The manifest goes last, so an
// image that Get finds is whole.
func (st *stage) commit(doc *document) error {
	for _, data := range [][]byte{doc.rawConfig, doc.rawManifest} {
		if _, err := st.put(bytes.NewReader(data)); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(st.store.blobDir(), 0o700); err != nil {
		return err
	}
	for _, digest := range doc.blobs() {
		err := os.Rename(st.blob(digest), st.store.blob(digest))
		if errors.Is(err, fs.ErrNotExist) { // stored before, so never staged
			_, err = os.Stat(st.store.blob(digest))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
