package build

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"sandbox-mcp/internal/containerfile"
	"sandbox-mcp/internal/image"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/wire"
)

// readArchive goes by the file's content, as Docker does.
func (c *Context) readArchive(name string, read func(*tar.Reader) error) error {
	f, err := c.open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	plain, err := image.Decompress(f)
	if err != nil {
		return err
	}
	defer plain.Close()
	return read(tar.NewReader(plain))
}

func (c *Context) isArchive(name string) bool {
	return c.readArchive(name, func(archive *tar.Reader) error {
		_, err := archive.Next()
		return err
	}) == nil
}

// writeArchive passes an archive's entries on as a folder's contents. Only the machine makes files of them.
func (c *Context) writeArchive(w *sourceWriter, name string) error {
	inside := func(name string) string { return "." + path.Clean("/"+name) }
	err := c.readArchive(name, func(archive *tar.Reader) error {
		for room := w.limit; ; {
			h, err := archive.Next()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if room -= max(h.Size, 512); room < 0 {
				return errors.New("it unpacks to more than the setting `disk`")
			}
			switch h.Typeflag {
			case tar.TypeXGlobalHeader:
				continue
			case tar.TypeGNUSparse, tar.TypeCont:
				h.Typeflag = tar.TypeReg
			case tar.TypeLink:
				h.Linkname = inside(h.Linkname)
			}
			h.Name, h.Format = inside(h.Name), tar.FormatPAX
			if err := w.add(h, archive); err != nil {
				return err
			}
		}
	})
	if err != nil {
		return fmt.Errorf("the archive %.200q: %w", name, err)
	}
	return nil
}

// download fetches the URL of an ADD through the machine's own way out, so under the network policy.
// Only a checksum spares it that when the build is repeated.
func (s *stage) download(ctx context.Context, in containerfile.Instruction, address string) ([]source, error) {
	u, err := url.Parse(address)
	switch {
	case in.Name != "ADD":
		return nil, errors.New("only ADD takes a URL")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || strings.HasSuffix(u.Path, ".git"):
		return nil, fmt.Errorf("%.200q is not supported, only an http or https URL of a file; for a repository, use RUN git clone", address)
	}
	checksum, err := s.expand(in.Flags["checksum"])
	if err != nil {
		return nil, err
	}
	key := "download " + checksum
	blob, cached := s.Cache[key]
	if !cached {
		if blob, err = s.fetch(ctx, u); err != nil {
			return nil, fmt.Errorf("download %s: %w", u.Redacted(), err)
		}
	}
	if checksum != "" {
		if !strings.EqualFold(checksum, blob.Digest) {
			return nil, fmt.Errorf("the download has the checksum %s, not %.80s", blob.Digest, checksum)
		}
		s.Steps[key] = blob
	}
	name := path.Base("/" + u.Path)
	if name == "/" || name == "." || name == ".." {
		name = "download"
	}
	return []source{func(w *sourceWriter) error {
		f, err := s.Draft.OpenBlob(blob)
		if err != nil {
			return err
		}
		defer f.Close()
		return w.add(&tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o600, Size: blob.Size, ModTime: time.Now()}, f)
	}}, nil
}

func (s *stage) fetch(ctx context.Context, u *url.URL) (blob image.Layer, err error) {
	machine, err := s.ready(ctx)
	if err != nil {
		return blob, err
	}
	transport := &http.Transport{
		DisableKeepAlives: true, DisableCompression: true, TLSHandshakeTimeout: time.Minute, ResponseHeaderTimeout: 5 * time.Minute,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			host, port, _ := net.SplitHostPort(address) // the transport has joined them
			number, _ := strconv.Atoi(port)
			stream, err := wire.Dial.Open(ctx, machine, wire.Destination{Host: host, Port: number})
			if err != nil {
				return nil, err
			}
			near, far := net.Pipe()
			go stream.Join(wholeCloser{far})
			return near, nil
		},
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return blob, err
	}
	response, err := (&http.Client{Transport: transport}).Do(request)
	if err != nil {
		return blob, errors.Unwrap(err) // without the URL, which the caller has
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return blob, fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return s.Draft.AddLayer(progress.Reader(ctx, wire.AtMost(response.Body, s.MaxLayer), "Downloading "+u.Redacted(), max(0, response.ContentLength)))
}

// wholeCloser ends both directions with one, which is all that HTTP needs.
type wholeCloser struct{ net.Conn }

func (c wholeCloser) CloseWrite() error { return c.Close() }
