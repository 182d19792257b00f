package image

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"

	"sandbox-mcp/internal/progress"
)

// testRegistry is a registry on loopback. Pushes go straight to it, and pulls
// through a front that a test sets up.
type testRegistry struct {
	http.Handler
	host string
}

// newRegistry also gives the test an empty set of Docker logins.
func newRegistry(t *testing.T) testRegistry {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	dockerConfig(t, "{}")
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	return testRegistry{handler, serve(t, handler.ServeHTTP)}
}

func serve(t *testing.T, handler http.HandlerFunc) (host string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func (r testRegistry) push(t *testing.T, repo string, artifact remote.Taggable) (ref string) {
	ref = r.host + "/" + repo
	check(t, remote.Push(must(name.ParseReference(ref)), artifact))
	return ref
}

func dockerConfig(t *testing.T, content string) {
	check(t, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte(content), 0o600))
}

func asksFor(r *http.Request, img v1.Image, layer int) bool {
	return strings.HasSuffix(r.URL.Path, must(img.Manifest()).Layers[layer].Digest.Hex)
}

func TestPull(t *testing.T) {
	reg, s := newRegistry(t), Open(t.TempDir())
	source := imageOf("amd64", "one", "two", "one")
	var last atomic.Pointer[progress.Update]
	ctx := progress.With(t.Context(), func(u progress.Update) { last.Store(&u) })
	img, err := s.Pull(ctx, reg.push(t, "app:1", source), "amd64")
	check(t, err)
	wantLayers(t, s, img, "one", "two", "one")
	unique := img.Layers[0].Size + img.Layers[1].Size
	want := &Image{
		Digest: must(source.Digest()).String(), ChainID: img.ChainID, Size: unique + img.Layers[2].Size, Layers: img.Layers,
		Config: v1.Config{Env: []string{"A=b"}, User: "app", WorkingDir: "/srv"}, Arch: "amd64",
	}
	if diff := cmp.Diff(want, img) + cmp.Diff(want, must(s.Get(img.Digest))); diff != "" {
		t.Error(diff)
	}
	if u := last.Load(); u.Done != unique || u.Total != unique {
		t.Errorf("the last update is %+v, want all of %d bytes", u, unique)
	}

	next := imageOf("amd64", "one", "three")
	reg.push(t, "app:2", next)
	front := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if asksFor(r, next, 0) {
			t.Error("a stored layer is fetched again")
		}
		reg.ServeHTTP(w, r)
	})
	second, err := s.Pull(ctx, front+"/app@"+must(next.Digest()).String(), "amd64")
	check(t, err)
	wantLayers(t, s, second, "one", "three")
	if second.ChainID == img.ChainID {
		t.Error("different layers share a chain ID")
	}
}

func TestPullChoosesThePlatform(t *testing.T) {
	reg, s := newRegistry(t), Open(t.TempDir())
	ref := reg.push(t, "multi", indexOf("amd64", "arm64"))
	img, err := s.Pull(t.Context(), ref, "arm64")
	check(t, err)
	wantLayers(t, s, img, "arm64")
	_, err = s.Pull(t.Context(), ref, "riscv64")
	wantError(t, err, "it is for linux/amd64, linux/arm64, and this machine needs linux/riscv64")
	_, err = s.Pull(t.Context(), reg.push(t, "single", imageOf("arm64", "a")), "amd64")
	wantError(t, err, "it is for linux/arm64")
}

func TestPullsAtOnce(t *testing.T) {
	dir, ref := t.TempDir(), newRegistry(t).push(t, "app", imageOf("amd64", "one", "two"))
	images := make([]*Image, 6)
	var group errgroup.Group
	for i := range images {
		group.Go(func() (err error) {
			images[i], err = Open(dir).Pull(t.Context(), ref, "amd64")
			return err
		})
	}
	check(t, group.Wait())
	for _, img := range images {
		wantLayers(t, Open(dir), img, "one", "two")
	}
}

func TestPullUsesDockersLogins(t *testing.T) {
	reg, s := newRegistry(t), Open(t.TempDir())
	public := reg.push(t, "app", imageOf("amd64", "one"))
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "ada" || password != "secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		reg.ServeHTTP(w, r)
	})
	pull := func(ref string) error {
		_, err := s.Pull(t.Context(), ref, "amd64")
		return err
	}
	wantError(t, pull(host+"/app"), "denied access", "`docker login "+host+"`")

	dockerConfig(t, fmt.Sprintf(`{"auths": {%q: {"auth": "YWRhOnNlY3JldA=="}}}`, host))
	check(t, pull(host+"/app"))

	bin := t.TempDir()
	t.Setenv("PATH", bin)
	dockerConfig(t, `{"credsStore": "test"}`)
	check(t, pull(public))
	wantError(t, pull(host+"/app"), "logins cannot be read", "docker-credential-test")

	script := "#!/bin/sh\nread -r host\necho '{\"Username\": \"ada\", \"Secret\": \"secret\"}'\n"
	check(t, os.WriteFile(filepath.Join(bin, "docker-credential-test"), []byte(script), 0o700))
	check(t, pull(host+"/app"))
}

func TestFailedPullLeavesNothing(t *testing.T) {
	reg := newRegistry(t)
	img := imageOf("amd64", "one", strings.Repeat(rand.Text(), 100))
	reg.push(t, "app", img)
	size := must(img.Manifest()).Layers[1].Size
	// spoiling serves the image with its second layer replaced.
	spoiling := func(layer http.HandlerFunc) string {
		return serve(t, func(w http.ResponseWriter, r *http.Request) {
			if asksFor(r, img, 1) {
				w.Header().Set("Content-Length", fmt.Sprint(size))
				layer(w, r)
			} else {
				reg.ServeHTTP(w, r)
			}
		}) + "/app"
	}
	closed := httptest.NewServer(reg)
	closed.Close()
	for ref, want := range map[string][]string{
		reg.host + "/app:absent":                                                                       {"not found on " + reg.host},
		closed.Listener.Addr().String() + "/app":                                                       {"cannot reach", "sandbox-mcp image import"},
		reg.push(t, "chart", mutate.ConfigMediaType(img, "application/x-chart")):                       {"not a container image"},
		spoiling(func(w http.ResponseWriter, _ *http.Request) { must(w.Write(make([]byte, size))) }):   {"sha256"},
		spoiling(func(w http.ResponseWriter, _ *http.Request) { must(w.Write(make([]byte, size/2))) }): {"try again"},
	} {
		s := Open(t.TempDir())
		_, err := s.Pull(t.Context(), ref, "amd64")
		wantError(t, err, want...)
		wantEmpty(t, s)
	}

	s := Open(t.TempDir())
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := s.Pull(ctx, spoiling(func(w http.ResponseWriter, r *http.Request) {
		must(w.Write(make([]byte, size/2)))
		must(0, http.NewResponseController(w).Flush())
		cancel()
		<-r.Context().Done()
	}), "amd64")
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the cancellation", err)
	}
	wantEmpty(t, s)
}

func TestPullIgnoresForeignURLs(t *testing.T) {
	reg := newRegistry(t)
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("another host is contacted") })
	img := must(mutate.Append(imageOf("amd64"), mutate.Addendum{
		Layer:     must(imageOf("amd64", "one").Layers())[0],
		URLs:      []string{"http://" + elsewhere + "/layer"},
		MediaType: types.DockerForeignLayer,
	}))
	reg.push(t, "app", img)
	front := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if asksFor(r, img, 0) {
			http.NotFound(w, r)
		} else {
			reg.ServeHTTP(w, r)
		}
	})
	_, err := Open(t.TempDir()).Pull(t.Context(), front+"/app", "amd64")
	wantError(t, err, "not found")
}
