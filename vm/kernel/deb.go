package kernel

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
)

var errNotDeb = errors.New("not a Debian package")

// walkDeb calls visit for each regular file that the Debian package in r
// installs, with its clean absolute path.
func walkDeb(r io.Reader, visit func(name string, content io.Reader) error) error {
	member, err := dataMember(bufio.NewReader(r))
	if err != nil {
		return err
	}
	data, err := decompress(member)
	if err != nil {
		return err
	}
	defer data.Close()
	for files := tar.NewReader(data); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			// The compressor's checksum comes after the end of the archive.
			_, err = io.Copy(io.Discard, data)
			return err
		} else if err != nil {
			return err
		}
		if header.Typeflag == tar.TypeReg {
			if err := visit(path.Join("/", header.Name), files); err != nil {
				return err
			}
		}
	}
}

// dataMember finds data.tar, compressed or not, in an ar archive. See deb(5).
func dataMember(r *bufio.Reader) (io.Reader, error) {
	const magic = "!<arch>\n"
	var header [60]byte
	if _, err := io.ReadFull(r, header[:len(magic)]); err != nil {
		return nil, fmt.Errorf("%w: %w", errNotDeb, err)
	} else if string(header[:len(magic)]) != magic {
		return nil, errNotDeb
	}
	for {
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return nil, fmt.Errorf("look for data.tar: %w", err)
		}
		size, err := strconv.Atoi(strings.TrimSpace(string(header[48:58])))
		if err != nil || size < 0 {
			return nil, errNotDeb
		}
		if strings.HasPrefix(string(header[:16]), "data.tar") {
			return io.LimitReader(r, int64(size)), nil
		}
		if _, err := r.Discard(size + size%2); err != nil {
			return nil, fmt.Errorf("look for data.tar: %w", err)
		}
	}
}
