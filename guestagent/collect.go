package guestagent

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/wire"
)

// uncollected is the folders that tools fill, rather than the code that was run.
var uncollected = []string{"__pycache__", "node_modules", ".git", ".venv"}

type collection struct {
	archive *tar.Writer
	files   int
	bytes   int64
	wire.CollectResult
}

func collect(_ context.Context, req wire.CollectRequest, s *wire.Stream) (wire.CollectResult, error) {
	buffered := bufio.NewWriterSize(s, 64<<10)
	c := collection{archive: tar.NewWriter(buffered)}
	err := s.Accept()
	for _, name := range req.Also {
		if err == nil {
			err = c.add(name, "")
		}
	}
	for dirs := []string{"."}; len(dirs) > 0; dirs = dirs[1:] {
		entries, _ := os.ReadDir(realPath(dirs[0])) // the run may have removed it
		for _, entry := range entries {
			switch name := path.Join(dirs[0], entry.Name()); {
			case err != nil:
				return c.CollectResult, err
			case entry.IsDir() && !slices.Contains(uncollected, entry.Name()):
				dirs = append(dirs, name)
			case entry.Type().IsRegular():
				err = c.add(name, req.Inputs[name])
			}
		}
	}
	if err == nil && c.files > 0 {
		if err = c.archive.Close(); err == nil {
			err = buffered.Flush()
		}
	}
	return c.CollectResult, err
}

// add sends a file, unless it still has the digest that it was given with.
func (c *collection) add(name, given string) error {
	f, size, err := openRegular(realPath(name), unix.O_RDONLY)
	if err != nil {
		c.Omitted++
		return nil
	}
	defer f.Close()
	if given != "" && size <= wire.MaxFrame {
		sum := sha256.New()
		if _, err := io.Copy(sum, io.NewSectionReader(f, 0, size)); err == nil && hex.EncodeToString(sum.Sum(nil)) == given {
			return nil
		}
	}
	if c.files == wire.MaxCollectedFiles || size > wire.MaxCollectedBytes-c.bytes {
		c.Omitted++
		return nil
	}
	c.files, c.bytes = c.files+1, c.bytes+size
	if err := c.archive.WriteHeader(&tar.Header{Name: name, Size: size, Format: tar.FormatGNU}); err != nil {
		return err
	}
	// A process that the run left behind may shorten the file meanwhile.
	_, err = io.CopyN(c.archive, io.MultiReader(f, zeros{}), size)
	return err
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
