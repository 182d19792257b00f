package kernel

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sandbox-mcp/internal/progress"
)

// archive is a snapshot archive that holds one package.
type archive struct {
	pin      pin
	url      string
	requests atomic.Int32
}

// newArchive serves deb, except that fault, if not nil, answers the first request.
func newArchive(t *testing.T, deb []byte, fault http.HandlerFunc) *archive {
	a := &archive{pin: pin{
		file: "linux-image-test.deb", size: int64(len(deb)),
		sha1: fmt.Sprintf("%x", sha1.Sum(deb)), sha256: fmt.Sprintf("%x", sha256.Sum256(deb)),
	}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /file/"+a.pin.sha1, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(len(deb)))
		if a.requests.Add(1) == 1 && fault != nil {
			fault(w, r)
			return
		}
		_, _ = w.Write(deb)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	a.url = server.URL + "/file/"
	return a
}

func (a *archive) get(ctx context.Context, src Source) (*Kernel, error) {
	return getDebian(ctx, src, a.pin, func(ctx context.Context, _, work string) (string, error) {
		return a.pin.download(ctx, a.url, work)
	})
}

func TestPinnedRealPackage(t *testing.T) {
	for _, arch := range []string{"amd64", "arm64"} {
		t.Run(arch, func(t *testing.T) {
			t.Parallel()
			a := newArchive(t, realPackage(t, arch), nil)
			src := Source{CacheDir: t.TempDir(), Arch: arch}
			var steps sync.Map
			ctx := progress.With(t.Context(), func(u progress.Update) { steps.Store(u.Message, u.Total) })
			var callers sync.WaitGroup
			for range 4 {
				callers.Go(func() {
					if _, err := a.get(ctx, src); err != nil {
						t.Error(err)
					}
				})
			}
			callers.Wait()
			k, err := a.get(ctx, src)
			must(t, err)
			if n := a.requests.Load(); n != 1 {
				t.Errorf("%d downloads, want 1", n)
			}
			for _, step := range []string{"Downloading the kernel", "Unpacking the kernel"} {
				if total, _ := steps.Load(step); total != a.pin.size {
					t.Errorf("%s: reported a total of %v, want %d", step, total, a.pin.size)
				}
			}
			checkDebianKernel(t, k)
		})
	}
}

func checkDebianKernel(t *testing.T, k *Kernel) {
	if !strings.HasSuffix(k.Release, "-cloud-"+k.Arch) {
		t.Errorf("release %q", k.Release)
	}
	image := readFile(t, k.Image)
	if k.Arch == "arm64" && !hasMagic(image, 0x38, "ARMd") {
		t.Error("not a raw Image")
	} else if k.Arch == "amd64" && runtime.GOOS == "linux" && !hasPVHEntry(image) {
		t.Error("not a vmlinux")
	}
	for _, module := range keptModules {
		if want := k.Arch == "amd64" || !strings.HasPrefix(module, "kvm_"); k.Has(module) != want {
			t.Errorf("Has(%s) = %v", module, !want)
		}
	}
	want := []string{"00-virtio_blk.ko", "01-vsock.ko", "02-vmw_vsock_virtio_transport_common.ko", "03-vmw_vsock_virtio_transport.ko"}
	if diff := cmp.Diff(want, loadedModules(t, k, "virtio_pci", "virtio_blk", "ext4", "vmw_vsock_virtio_transport")); diff != "" {
		t.Error(diff)
	}
}

func TestFailedDownloadLeavesNothingAndCanBeRetried(t *testing.T) {
	deb := makeDeb(t, "", smallKernel(t))
	for want, fault := range map[string]http.HandlerFunc{
		"its SHA-256 is": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, len(deb))) },
		"closed early":   func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(deb[:len(deb)/2]) },
		"503":            func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"EOF":            func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		a, src := newArchive(t, deb, fault), Source{CacheDir: t.TempDir(), Arch: "arm64"}
		_, err := a.get(t.Context(), src)
		wantError(t, err, want, a.url, a.pin.file, "`kernel` setting")
		wantEmptyCache(t, src)
		_, err = a.get(t.Context(), src)
		must(t, err)
	}
}

func TestCancelWhileDownloading(t *testing.T) {
	deb := makeDeb(t, "", smallKernel(t))
	a := newArchive(t, deb, func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(deb[:len(deb)/2])
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	src := Source{CacheDir: t.TempDir(), Arch: "arm64"}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := a.get(progress.With(ctx, func(progress.Update) { cancel() }), src); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
	wantEmptyCache(t, src)
}
