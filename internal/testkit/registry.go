package testkit

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Registry is an image registry on loopback. It also stands in for an HTTP
// proxy: it counts the tunnels that it is asked for, and opens none.
type Registry struct {
	Host    string       // address and port
	Proxied atomic.Int64 // tunnels asked for
	Stalled atomic.Int64 // downloads that Stall is holding now

	login  authn.Basic
	images http.Handler
	server *httptest.Server
	gate   atomic.Pointer[chan struct{}]
}

// NewRegistry starts an empty registry. It asks for the login unless user is empty.
func NewRegistry(user, password string) *Registry {
	r := &Registry{
		login:  authn.Basic{Username: user, Password: password},
		images: registry.New(registry.Logger(log.New(io.Discard, "", 0))),
	}
	r.server = httptest.NewServer(http.HandlerFunc(r.serve))
	r.Host = r.server.Listener.Addr().String()
	return r
}

// Push stores image in the repository and returns the reference to pull.
func (r *Registry) Push(repository string, image v1.Image) (string, error) {
	tag, err := name.NewTag(r.Host + "/" + repository + ":1")
	if err != nil {
		return "", err
	}
	return tag.String(), remote.Write(tag, image, remote.WithAuth(&r.login))
}

// Stall holds every download of a blob until resume is called or its client gives up.
func (r *Registry) Stall() (resume func()) {
	gate := make(chan struct{})
	r.gate.Store(&gate)
	return func() { close(gate) }
}

// Close stops the registry, cutting off any download.
func (r *Registry) Close() {
	r.server.CloseClientConnections()
	r.server.Close()
}

func (r *Registry) serve(w http.ResponseWriter, req *http.Request) {
	if req.Method == http.MethodConnect {
		r.Proxied.Add(1)
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	user, password, _ := req.BasicAuth()
	if r.login.Username != "" && r.login != (authn.Basic{Username: user, Password: password}) {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	if gate := r.gate.Load(); gate != nil && req.Method == http.MethodGet && strings.Contains(req.URL.Path, "/blobs/") {
		r.Stalled.Add(1)
		select {
		case <-*gate:
		case <-req.Context().Done():
		}
		r.Stalled.Add(-1)
	}
	r.images.ServeHTTP(w, req)
}
