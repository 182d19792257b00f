package guestagent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/wire"
)

// writing makes each write and edit whole, since a client sends them in parallel.
var writing sync.Mutex

// openRegular opens a file on the caller's behalf.
func openRegular(path string, flags int) (f *os.File, size int64, err error) {
	fd, err := openForCaller(path, flags|unix.O_NONBLOCK|unix.O_CLOEXEC|unix.O_NOCTTY)
	if err != nil {
		return nil, 0, err
	}
	var stat unix.Stat_t
	switch err = unix.Fstat(fd, &stat); {
	case err != nil:
	case stat.Mode&unix.S_IFMT == unix.S_IFDIR:
		err = unix.EISDIR
	case stat.Mode&unix.S_IFMT != unix.S_IFREG:
		err = unix.ENXIO
	default:
		_ = unix.SetNonblock(fd, false) // or Go would try to poll it
		return os.NewFile(uintptr(fd), path), stat.Size, nil
	}
	unix.Close(fd)
	return nil, 0, err
}

// explain adds the way out to a file error.
func explain(action, path string, err error) error {
	var errno unix.Errno
	errors.As(err, &errno)
	advice := map[unix.Errno]string{
		unix.ENOENT:  "no such file; relative paths start at " + wire.Workspace,
		unix.EISDIR:  "it is a directory; list it with `exec`",
		unix.ENXIO:   "it is not a regular file but a FIFO, socket or device; use `exec` for those",
		unix.ENOSPC:  "the sandbox's disk is full; delete something with `exec`",
		unix.ETXTBSY: "it is a program that is running; end it, or delete the file first",
	}[errno]
	if advice != "" {
		return fmt.Errorf("%s %s: %s", action, path, advice)
	}
	return fmt.Errorf("%s %s: %w", action, path, err)
}

func (a *agent) writeFiles(_ context.Context, files wire.Files) (wire.None, error) {
	writing.Lock()
	defer writing.Unlock()
	defer a.flushNow()
	for i, file := range files {
		path := realPath(file.Path)
		if err := a.writeFile(path, file.Content); err != nil {
			if err = explain("write", path, err); i > 0 {
				err = fmt.Errorf("%w (the files before it in name order were written, %d in all)", err, i)
			}
			return wire.None{}, err
		}
	}
	return wire.None{}, nil
}

func (a *agent) writeFile(path string, content []byte) error {
	f, size, err := openRegular(path, unix.O_WRONLY)
	if errors.Is(err, fs.ErrNotExist) {
		if err = a.makeParents(path); err != nil {
			return err
		}
		if f, size, err = openRegular(path, unix.O_WRONLY|unix.O_CREAT); err == nil && a.user.UID != 0 {
			_ = f.Chown(a.user.UID, a.user.GID) // fails where owners are flattened
		}
	}
	if err != nil {
		return err
	}
	defer f.Close()
	return a.overwrite(f, size, content)
}

func (a *agent) makeParents(path string) error {
	dir := path[:max(0, strings.LastIndexByte(path, '/'))]
	if _, err := os.Stat(dir); dir == "" || !errors.Is(err, fs.ErrNotExist) {
		return nil // opening the file says what else is wrong
	}
	if err := a.makeParents(dir); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	a.own(dir)
	return nil
}

func readFile(ctx context.Context, req wire.ReadRequest) (res wire.ReadResult, err error) {
	path := realPath(req.Path)
	f, size, err := openRegular(path, unix.O_RDONLY)
	if err != nil {
		return res, explain("read", path, err)
	}
	defer f.Close()
	if res, err = req.Answer(ctx, f, size); err != nil {
		return res, explain("read", path, err)
	}
	return res, nil
}

func (a *agent) editFile(_ context.Context, req wire.EditRequest) (int, error) {
	writing.Lock()
	defer writing.Unlock()
	path := realPath(req.Path)
	f, size, err := openRegular(path, unix.O_RDWR)
	if err != nil {
		return 0, explain("edit", path, err)
	}
	defer f.Close()
	content, err := wire.ReadWhole(f, size)
	if err != nil {
		return 0, explain("edit", path, err)
	}
	edited, count, err := replace(content, req)
	if err == nil {
		err = a.overwrite(f, size, edited)
		a.flushNow()
	}
	if err != nil {
		return 0, explain("edit", path, err)
	}
	return count, nil
}

// replace takes the caller's line ends to mean the file's own.
func replace(content []byte, req wire.EditRequest) (edited []byte, count int, err error) {
	old, replacement := []byte(req.Old), []byte(req.New)
	crlfs := bytes.Count(content, []byte("\r\n"))
	if crlfs > 0 && (crlfs == bytes.Count(content, []byte("\n")) || !bytes.Contains(content, old)) {
		toCRLF := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")
		old, replacement = []byte(toCRLF.Replace(req.Old)), []byte(toCRLF.Replace(req.New))
	}
	switch count = bytes.Count(content, old); {
	case count == 0:
		return nil, 0, errors.New("`old` was not found; `read_file` it and copy the text exactly, spaces included")
	case count > 1 && !req.All:
		return nil, 0, fmt.Errorf("`old` is there %d times; include more of the text around it, or set `all`", count)
	case len(content)+count*(len(replacement)-len(old)) > 2*wire.MaxFileSize:
		return nil, 0, fmt.Errorf("the result would be over %d MiB; make the change with `exec`", 2*wire.MaxFileSize>>20)
	}
	return bytes.ReplaceAll(content, old, replacement), count, nil
}
