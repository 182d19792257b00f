package kernel

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"time"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/progress"
)

// snapshotArchive serves every package that Debian ever published, by SHA-1.
const snapshotArchive = "https://snapshot.debian.org/file/"

// stallLimit is how long a download may go without a byte. It holds a lock
// that other processes wait for, so it must not hang.
const stallLimit = time.Minute

var errStalled = errors.New("the server stopped sending")

// A pin names one kernel package exactly.
type pin struct {
	file   string
	size   int64
	sha1   string // only locates the package
	sha256 string
}

// download fetches the package from archive into the folder dir, through the
// proxy that the environment names, and returns its path once it is verified.
func (p pin) download(ctx context.Context, archive, dir string) (string, error) {
	url, path := archive+p.sha1, filepath.Join(dir, p.file)
	if err := p.save(ctx, url, path); err != nil {
		return "", fmt.Errorf("download %s: %w", url, err)
	}
	return path, nil
}

func (p pin) save(ctx context.Context, url, path string) error {
	request, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallLimit, func() { cancel(errStalled) })
	defer stall.Stop()

	req, err := http.NewRequestWithContext(request, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return errors.Unwrap(err) // without the URL, which the caller adds
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %s", resp.Status)
	}

	hash := sha256.New()
	body := progress.Reader(ctx, io.LimitReader(resp.Body, p.size), "Downloading the kernel", p.size)
	err = hostfs.WriteFrom(path, io.TeeReader(body, io.MultiWriter(hash, watchdog{stall})))
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the connection closed early: %w", err)
	} else if err != nil {
		return err
	}
	if sum := hex.EncodeToString(hash.Sum(nil)); sum != p.sha256 {
		return fmt.Errorf("its SHA-256 is %s and should be %s", sum, p.sha256)
	}
	return nil
}

// A watchdog restarts its timer at every write.
type watchdog struct{ timer *time.Timer }

func (w watchdog) Write(p []byte) (int, error) {
	w.timer.Reset(stallLimit)
	return len(p), nil
}
