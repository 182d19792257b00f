package audit

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
)

// cursor reads a chain's lines, oldest first. It holds the files open, so
// writers may go on appending and rotating.
type cursor struct {
	chain *chain
	files []openFile // the one being read, and the newer ones
	// trimmed says that rotation may have dropped lines from the start.
	trimmed bool

	reader *bufio.Reader // of files[0], at offset; nil if not yet made
	offset int64
	line   int // the number of the line last read
}

type openFile struct {
	*os.File
	info fs.FileInfo
}

// refresh opens the files that the cursor has yet to read. It goes the way
// that rotation moves them, and so may meet one twice but misses none.
func (c *cursor) refresh() error {
	known := len(c.files)
	for age := range maxFiles {
		f, err := os.Open(c.chain.path(age))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		info, err := f.Stat()
		if err != nil {
			return errors.Join(err, f.Close())
		}
		c.trimmed = c.trimmed || age == maxFiles-1
		seen := slices.IndexFunc(c.files, func(o openFile) bool { return os.SameFile(o.info, info) })
		if seen < 0 {
			c.files = slices.Insert(c.files, known, openFile{f, info})
			continue
		}
		f.Close()
		if seen < known {
			break
		}
	}
	return nil
}

// next returns the next whole line, or nil if there is none so far.
func (c *cursor) next() ([]byte, error) {
	for len(c.files) > 0 {
		if c.reader == nil {
			if _, err := c.files[0].Seek(c.offset, io.SeekStart); err != nil {
				return nil, err
			}
			c.reader = bufio.NewReader(c.files[0])
		}
		line, err := c.reader.ReadBytes('\n')
		if err == nil {
			c.offset, c.line = c.offset+int64(len(line)), c.line+1
			return line, nil
		} else if err != io.EOF {
			return nil, err
		}
		c.reader = nil // half a line is read again once it is whole
		if len(c.files) == 1 {
			break
		}
		c.files[0].Close()
		c.files, c.offset, c.line = c.files[1:], 0, 0
	}
	return nil, nil
}

func (c *cursor) close() {
	for _, f := range c.files {
		f.Close()
	}
}
