package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const maxFiles = 4 // of one chain, the current one included

// chain is one sequence of linked lines, in files that are rotated.
type chain struct {
	stem    string // of the files' paths
	maxSize int64

	mu   sync.Mutex
	file *os.File
	size int64 // of file after our last write
	last string
}

// path is the current file for age 0, and the ones before it.
func (c *chain) path(age int) string {
	if age == 0 {
		return c.stem + ".jsonl"
	}
	return fmt.Sprintf("%s.%d.jsonl", c.stem, age)
}

func hash(line []byte) string {
	sum := sha256.Sum256(bytes.TrimSuffix(line, []byte("\n")))
	return hex.EncodeToString(sum[:])
}

func (c *chain) append(event Event) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.lockCurrent(); err != nil {
		return err
	}
	defer c.flock(unix.LOCK_UN) //nolint:errcheck // a descriptor that took the lock can drop it
	event.Time, event.Previous = time.Now().UTC(), c.last
	line, _ := json.Marshal(event) // plain data
	line = append(line, '\n')
	if _, err := c.file.Write(line); err != nil {
		return errors.Join(err, c.file.Truncate(c.size))
	}
	c.size, c.last = c.size+int64(len(line)), hash(line)
	return nil
}

func (c *chain) close() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.file != nil {
		err, c.file = c.file.Close(), nil
	}
	return err
}

func (c *chain) flock(how int) (err error) {
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(c.file.Fd()), how)
	}
	return err
}

// lockCurrent leaves file open and locked on a file with room, and last up to date.
func (c *chain) lockCurrent() (err error) {
	for {
		if c.file == nil {
			if err := os.MkdirAll(filepath.Dir(c.stem), 0o700); err != nil {
				return err
			}
			if c.file, err = os.OpenFile(c.path(0), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
				return err
			}
			c.size = -1
		}
		var stat unix.Stat_t
		if err = errors.Join(c.flock(unix.LOCK_EX), unix.Fstat(int(c.file.Fd()), &stat)); err == nil && stat.Nlink > 0 {
			if stat.Size != c.size { // another process has written
				err = c.catchUp()
			}
			if err == nil {
				if c.size < c.maxSize {
					return nil
				}
				err = c.rotate()
			}
		}
		c.file.Close()
		if c.file = nil; err != nil {
			return err
		}
	}
}

// catchUp finds the end of the chain, and drops what a crash left of a line after it.
func (c *chain) catchUp() error {
	line, end, torn, err := lastLine(c.file)
	if err == nil && torn {
		err = c.file.Truncate(end)
	}
	if err == nil && line == nil {
		if before, openErr := os.Open(c.path(1)); openErr == nil {
			defer before.Close()
			line, _, _, err = lastLine(before)
		}
	}
	if c.size, c.last = end, ""; line != nil {
		c.last = hash(line)
	}
	return err
}

// lastLine returns the last whole line of f, if any, where it ends, and whether anything follows.
func lastLine(f *os.File) (line []byte, end int64, torn bool, _ error) {
	size, err := f.Seek(0, io.SeekEnd)
	for window := int64(1 << 10); err == nil; window *= 8 {
		from := max(0, size-window)
		tail := make([]byte, size-from)
		if _, err = f.ReadAt(tail, from); err != nil {
			break
		}
		newline := bytes.LastIndexByte(tail, '\n')
		if newline < 0 && from == 0 {
			return nil, 0, size > 0, nil
		}
		if start := bytes.LastIndexByte(tail[:max(newline, 0)], '\n') + 1; start > 0 || from == 0 {
			end = from + int64(newline) + 1
			return tail[start : newline+1], end, end < size, nil
		}
	}
	return nil, 0, false, err
}

// rotate moves the full file aside, unless another process has.
func (c *chain) rotate() error {
	ours, _ := c.file.Stat()
	if current, _ := os.Stat(c.path(0)); !os.SameFile(ours, current) {
		return nil
	}
	for age := maxFiles - 1; age > 0; age-- {
		if err := os.Rename(c.path(age-1), c.path(age)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
