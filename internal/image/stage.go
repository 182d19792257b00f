package image

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"sandbox-mcp/internal/hostfs"
)

// stage gathers the new blobs of one image beside the store, so that a pull,
// import or build that fails adds nothing to it.
type stage struct {
	store *Store
	dir   string
	lock  io.Closer
}

// add stores the image from elsewhere that fill stages.
func (s *Store) add(fill func(*stage) (*document, error)) (*Image, error) {
	st, err := s.newStage()
	if err != nil {
		return nil, err
	}
	defer st.close()
	doc, err := fill(st)
	if err != nil {
		return nil, err
	}
	if !doc.image().Portable() {
		return nil, errors.New("its manifest has annotations that only this store may write; make the archive with `sandbox-mcp image export`")
	}
	if err := st.commit(doc); err != nil {
		return nil, err
	}
	return doc.image(), nil
}

func (s *Store) newStage() (_ *stage, err error) {
	s.dropAbandonedStages()
	st := &stage{store: s, dir: filepath.Join(s.partialDir(), rand.Text())}
	if st.lock, err = hostfs.TryLock(st.lockFile()); err != nil {
		return nil, err
	}
	if err := os.Mkdir(st.dir, 0o700); err != nil {
		st.close()
		return nil, err
	}
	return st, nil
}

func (st *stage) close() {
	st.drop()
	st.lock.Close()
}

// dropAbandonedStages removes what killed processes left. A stage's lock is
// taken before its folder is made, so a folder with a free lock has no owner.
func (s *Store) dropAbandonedStages() {
	entries, _ := os.ReadDir(s.partialDir())
	for _, entry := range entries {
		st := stage{store: s, dir: filepath.Join(s.partialDir(), entry.Name())}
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
func (st *stage) put(r io.Reader) (blob v1.Descriptor, err error) {
	f, err := os.CreateTemp(st.dir, "")
	if err != nil {
		return blob, err
	}
	blob.Digest, blob.Size, err = writeBlob(f, r)
	if err = errors.Join(err, f.Close()); err != nil {
		return blob, err
	}
	return blob, os.Rename(f.Name(), st.blob(blob.Digest))
}

// commit moves the image's blobs into the store. The manifest goes last, so an
// image that Get finds is whole.
func (st *stage) commit(doc *document) error {
	for _, data := range [][]byte{doc.rawConfig, doc.rawManifest} {
		if _, err := st.put(bytes.NewReader(data)); err != nil {
			return err
		}
	}
	return st.keep(doc.blobs())
}

// keep moves blobs into the store, in order.
func (st *stage) keep(digests []v1.Hash) error {
	if err := os.MkdirAll(st.store.blobDir(), 0o700); err != nil {
		return err
	}
	for _, digest := range digests {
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
