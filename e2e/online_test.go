package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// get is curl for a request that must arrive.
const get = "curl -fsS --max-time 30 "

const gitToken = "token-for-the-private-repository"

// world is all that sandboxes can reach in these tests. Every host says hello,
// repeats Authorization at /echo, and has a Python index at /simple and
// repositories under /public and /private.
type world struct {
	*testkit.Internet
	head  string                        // of the repositories
	stall atomic.Pointer[chan struct{}] // holds the next private request until it is closed
}

func newWorld(t *testing.T) *world {
	t.Helper()
	git, head, err := testkit.GitServer(t.TempDir())
	testkit.Check(t, err)
	world, mux := &world{head: head}, http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })
	mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Echo", r.Header.Get("Authorization"))
		fmt.Fprint(w, r.Header.Get("Authorization"))
	})
	mux.HandleFunc("/simple/", pythonIndex)
	mux.Handle("/public/", git)
	mux.HandleFunc("/private/", func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != gitToken {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if stall := world.stall.Swap(nil); stall != nil {
			select {
			case <-*stall:
			case <-t.Context().Done():
			}
		}
		git.ServeHTTP(w, r)
	})
	world.Internet, err = testkit.NewInternet(mux)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, world.Close()) })
	return world
}

// project returns a new project of the tier on a host whose proxy is the world's.
func (w *world) project(t *testing.T, tier *tier, tables string) *testkit.Home {
	t.Helper()
	home, err := tier.project(t).With(w.Env()...).WithTables(tables)
	testkit.Check(t, err)
	return home
}

// last returns the newest request whose URL holds part.
func (w *world) last(t *testing.T, part string) testkit.Request {
	t.Helper()
	requests := w.Requests(part)
	if len(requests) == 0 {
		t.Fatalf("no request for %s arrived", part)
	}
	return requests[len(requests)-1]
}

func (w *world) neverSaw(t *testing.T, part string) {
	t.Helper()
	if requests := w.Requests(part); len(requests) > 0 {
		t.Errorf("a request for %s arrived", requests[0].URL)
	}
}

// online is a client whose sandboxes live in a world.
type online struct {
	*client
	*world
	tier *tier
}

func (c *client) reaches(t *testing.T, url string) {
	t.Helper()
	equal(t, url, c.sh(t, get+url), "hello")
}

// blocked checks that a command fails, and that its result says how to ask for host.
func (c *client) blocked(t *testing.T, command, host string) {
	t.Helper()
	noted(t, c.fails(t, command), strings.ReplaceAll(host, ".", `\.`), "request_egress")
}

// urlopen is for names under .localhost, which curl keeps to the guest's own loopback.
func urlopen(url string) string {
	return fmt.Sprintf(`python3 -c 'import urllib.request as u; print(u.urlopen("%s", timeout=30).read().decode())'`, url)
}
