package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"sandbox-mcp/internal/progress"
)

var errUnknownFormat = errors.New("it is not a root file system tar (plain, gzip, zstd, xz or bzip2), an OCI layout or a `docker save` archive")

// Import stores the linux/arch image in file: a root file system tar, an OCI
// layout or a `docker save` archive. A tar may be compressed and may be a pipe;
// the last two may also be folders. The caller has a Hold.
func (s *Store) Import(ctx context.Context, file string, arch string) (*Image, error) {
	img, err := s.add(func(st *stage) (*document, error) {
		return importer{st, arch, "importing " + filepath.Base(file)}.fromPath(ctx, file)
	})
	if err != nil {
		return nil, fmt.Errorf("import %s: %w", file, err)
	}
	return img, nil
}

type importer struct {
	*stage
	arch string
	step string
}

// opener opens a file in a folder or a tar, by its slash-separated name.
type opener func(name string) (io.ReadCloser, error)

func (open opener) readJSON(name string) ([]byte, error) {
	r, err := open(name)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return readJSON(r)
}

func (im importer) fromPath(ctx context.Context, file string) (*document, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return im.fromTar(ctx, progress.Reader(ctx, f, im.step, info.Size()))
	}
	doc, err := im.fromSaved(ctx, func(name string) (io.ReadCloser, error) { return os.DirFS(file).Open(name) })
	if errors.Is(err, errUnknownFormat) {
		err = fmt.Errorf("%w; pack a root file system with `tar -C FOLDER -cf rootfs.tar .`", err)
	}
	return doc, err
}

// fromTar stages the uncompressed tar. That is the layer of a root file system,
// and for the other formats a copy in which to seek.
func (im importer) fromTar(ctx context.Context, r io.Reader) (*document, error) {
	plain, err := Decompress(r)
	if err != nil {
		return nil, damagedArchive(err)
	}
	defer plain.Close()
	r, head, err := peek(plain)
	if err != nil {
		return nil, damagedArchive(err)
	}
	if !isTar(head) {
		return nil, errUnknownFormat
	}
	blob, err := im.put(r)
	if err != nil {
		return nil, damagedArchive(err)
	}
	f, err := os.Open(im.blob(blob.Digest))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	files, err := indexTar(f)
	if err != nil {
		return nil, damagedArchive(err)
	}
	doc, err := im.fromSaved(ctx, files.openUnwrapped)
	if !errors.Is(err, errUnknownFormat) {
		return doc, err
	}
	blob.MediaType = types.OCIUncompressedLayer
	return rootFSDocument(files, blob, im.arch)
}

// damagedArchive blames the archive for err, unless the disk or the caller is the cause.
func damagedArchive(err error) error {
	if _, ok := errors.AsType[*fs.PathError](err); ok || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return fmt.Errorf("the archive is damaged or cut short (%w); make or download it again", err)
}

// fromSaved returns errUnknownFormat for files that are not a saved image.
// Docker's manifest comes first: a newer `docker save` is also an OCI layout,
// but its index may name platforms that it did not save.
func (im importer) fromSaved(ctx context.Context, open opener) (*document, error) {
	if images := dockerImages(open); len(images) > 0 {
		return im.fromDocker(ctx, open, images)
	}
	if _, err := open.readJSON("oci-layout"); err == nil {
		return im.fromLayout(ctx, open)
	}
	return nil, errUnknownFormat
}

func severalImages(count int) error {
	return fmt.Errorf("it holds %d images; save only the one that you want", count)
}
