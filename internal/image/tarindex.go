package image

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
)

const maxLinks = 8

// tarIndex reads files in an uncompressed tar where they lie.
type tarIndex struct {
	file    *os.File
	members map[string]member
	wrapper string // the top folder, if everything is inside one
}

// member is a regular file's place in the tar, or a link to another member.
type member struct {
	offset, size int64
	link         string
}

func indexTar(f *os.File) (*tarIndex, error) {
	index := &tarIndex{file: f, members: map[string]member{}}
	tops := map[string]bool{}
	for r := tar.NewReader(f); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		name := memberName(header.Name)
		switch {
		case header.Typeflag == tar.TypeReg:
			offset, err := f.Seek(0, io.SeekCurrent)
			if err != nil {
				return nil, err
			}
			index.members[name] = member{offset: offset, size: header.Size}
		case header.Typeflag == tar.TypeSymlink && !path.IsAbs(header.Linkname):
			index.members[name] = member{link: path.Join(path.Dir(name), header.Linkname)}
		case header.Typeflag == tar.TypeSymlink, header.Typeflag == tar.TypeLink:
			index.members[name] = member{link: header.Linkname}
		}
		if top, _, nested := strings.Cut(name, "/"); nested {
			tops[top], index.wrapper = true, top
		}
	}
	if len(tops) != 1 || index.hasTopFiles() {
		index.wrapper = ""
	}
	return index, nil
}

// hasTopFiles overlooks the "._" files that tar adds on macOS.
func (x *tarIndex) hasTopFiles() bool {
	for name := range x.members {
		if !strings.Contains(name, "/") && !strings.HasPrefix(name, "._") {
			return true
		}
	}
	return false
}

func memberName(name string) string { return path.Clean("/" + name)[1:] }

// find returns a file's content, or nil. It follows links to files, as
// `docker save` writes a repeated layer that way.
func (x *tarIndex) find(name string) *io.SectionReader {
	for range maxLinks {
		m, ok := x.members[memberName(name)]
		if !ok {
			break
		}
		if m.link == "" {
			return io.NewSectionReader(x.file, m.offset, m.size)
		}
		name = m.link
	}
	return nil
}

// openUnwrapped is an opener that looks inside the wrapper, so that a saved
// image may be packed with its folder.
func (x *tarIndex) openUnwrapped(name string) (io.ReadCloser, error) {
	content := x.find(path.Join(x.wrapper, name))
	if content == nil {
		return nil, fmt.Errorf("the archive lacks %s; save the image again", name)
	}
	return io.NopCloser(content), nil
}
