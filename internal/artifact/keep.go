package artifact

import (
	"archive/tar"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/wire"
)

const maxPath = 4096

// Filter wraps the writer of each file, as secret.Set's Writer does.
type Filter func(io.Writer) io.WriteCloser

// Keep stores the tar that wire.Collect sends, and lists it. Sizes and digests
// are the host's own, of the bytes that passed filter.
func (s Store) Keep(archive io.Reader, filter Filter) (files []File, err error) {
	r := run(strconv.FormatInt(time.Now().UnixMilli(), 36) + "-" + strings.ToLower(rand.Text()[:6]))
	var received, kept int64
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(s.path(r, "")))
		}
	}()
	// Names and padding are bounded along with content.
	entries := tar.NewReader(io.LimitReader(archive, wire.MaxCollectedBytes+wire.MaxCollectedFiles*4*maxPath))
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return nil, err
		}
		if len(files) == wire.MaxCollectedFiles || len(header.Name) > maxPath || header.Size > wire.MaxCollectedBytes-received {
			return nil, errors.New("the sandbox sent more than the limits allow")
		}
		received += header.Size
		file, err := s.keepFile(r, len(files), header, entries, filter, header.Size <= min(MaxFileSize, MaxRunSize-kept))
		if err != nil {
			return nil, err
		}
		if files = append(files, file); file.URI != "" {
			kept += file.Size
		}
	}
	if len(files) == 0 {
		return nil, nil
	}
	data, _ := json.Marshal(index{s.Project, files}) // plain data
	if err := os.WriteFile(s.path(r, indexFile), data, 0o600); err != nil {
		return nil, err
	}
	defer s.Prune()
	return files, os.Rename(s.path(r, ""), s.path(r+run("-"+strconv.FormatInt(kept, 36)), ""))
}

func (s Store) keepFile(r run, number int, header *tar.Header, content io.Reader, filter Filter, keep bool) (file File, err error) {
	if err := os.MkdirAll(s.path(r, ""), 0o700); err != nil {
		return file, err
	}
	file.Path, _ = clip.Clean([]byte(header.Name))
	sum := sha256.New()
	to := io.MultiWriter(sum, (*counter)(&file.Size))
	if keep {
		f, failure := os.OpenFile(s.path(r, strconv.Itoa(number)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if failure != nil {
			return file, failure
		}
		defer func() { err = errors.Join(err, f.Close()) }()
		to, file.URI = io.MultiWriter(to, f), uri(r, header.Name)
	}
	filtered := filter(to)
	_, err = io.Copy(filtered, content)
	err = errors.Join(err, filtered.Close())
	file.SHA256 = hex.EncodeToString(sum.Sum(nil))
	return file, err
}

func uri(r run, name string) string {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		parts[i] = url.PathEscape(part)
	}
	return Scheme + "://" + string(r) + "/" + strings.Join(parts, "/")
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}
