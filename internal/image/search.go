package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// Search returns the first file of an uncompressed layer in whose content or
// header one of the values occurs, and which value that is, or -1 for none.
func Search(layer io.Reader, values []string) (file string, found int, err error) {
	f := &finder{r: bufio.NewReaderSize(layer, 256<<10), found: -1}
	for _, value := range values {
		f.values, f.overlap = append(f.values, []byte(value)), max(f.overlap, len(value)-1)
	}
	// The finder sees the tar's own bytes, so a sparse file costs no more than its entry.
	for archive := tar.NewReader(f); ; {
		header, err := archive.Next()
		if f.found >= 0 {
			if header != nil && f.index([]byte(fmt.Sprint(header.Name, header.Linkname, header.PAXRecords))) >= 0 {
				file = header.Name
			}
			return file, f.found, nil
		}
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, f)
			return file, f.found, err
		}
		if err != nil {
			return "", -1, fmt.Errorf("read the layer: %w", err)
		}
		file = header.Name
	}
}

// finder looks for values in all that is read through it.
type finder struct {
	r       io.Reader
	values  [][]byte
	overlap int
	window  []byte // the latest read, after enough of those before it to hold the start of any value
	found   int
}

func (f *finder) Read(p []byte) (int, error) {
	n, err := f.r.Read(p)
	if f.found < 0 {
		f.window = append(append(f.window[:0], f.window[max(0, len(f.window)-f.overlap):]...), p[:n]...)
		f.found = f.index(f.window)
	}
	return n, err
}

func (f *finder) index(text []byte) int {
	for i, value := range f.values {
		if bytes.Contains(text, value) {
			return i
		}
	}
	return -1
}
