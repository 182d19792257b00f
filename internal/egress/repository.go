package egress

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"sandbox-mcp/internal/secret"
	"sandbox-mcp/internal/wire"
)

const (
	refsPath  = "/info/refs"
	refsQuery = "service=git-upload-pack"
	packPath  = "/git-upload-pack"
)

// Repository is one git repository that the guest may fetch until Close.
type Repository struct {
	URL      string // its real URL, without credentials
	GuestURL string // where the guest fetches it from
	remote   *remote
}

// Close ends the guest's access, and any fetch under way. It may be repeated.
func (r Repository) Close() { r.remote.close() }

// remote is the gateway's side of a Repository.
type remote struct {
	gitURL
	gateway *Gateway
	key     string
	open    context.Context
	cancel  func()

	mu        sync.Mutex
	path      string          // as the server last redirected it
	transport *http.Transport // made by the first request
}

// OpenRepository lets the guest fetch repo, and never push to it, without
// seeing token. The policy must allow its host, or allow something and not deny
// a host of @code. token is a token, "user:token", or either with the
// placeholder of a secret bound to that host. A refusal wraps ErrRefused.
func (g *Gateway) OpenRepository(repo, token string) (Repository, error) {
	location, err := parseGitURL(repo, token)
	if err != nil {
		return Repository{}, err
	}
	r := &remote{gitURL: location, gateway: g, key: strings.ToLower(rand.Text()), path: location.url.Path}
	if err := g.record(r.decide().checkHost(leastReach(r.host))); err != nil {
		return Repository{}, err
	}
	r.open, r.cancel = context.WithCancel(context.Background())
	g.repositories.Store(r.key, r)
	return Repository{URL: r.url.String(), GuestURL: "http://" + GitHost + "/" + r.key + "/repo.git", remote: r}, nil
}

func (r *remote) decide() decision {
	d := r.gateway.decide(r.target)
	if len(d.rules.Allow) > 0 {
		d.implied = presetGrants(codeHosts)
	}
	return d
}

func (r *remote) close() {
	r.gateway.repositories.Delete(r.key)
	r.cancel()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.transport != nil {
		r.transport.CloseIdleConnections()
	}
}

// servesGit reports whether t is GitHost while some repository is open.
func (g *Gateway) servesGit(t target) bool {
	if t.host.Name == GitHost && (t.port == 0 || t.port == httpPort) {
		for range g.repositories.Range {
			return true
		}
	}
	return false
}

func (g *Gateway) serveGit(ctx context.Context, guest wire.HalfCloser) {
	serveHTTP(ctx, guest, nil, nil, func(w http.ResponseWriter, req *http.Request) {
		key, path, _ := strings.Cut(strings.TrimPrefix(req.URL.Path, "/"), "/repo.git")
		if r, ok := g.repositories.Load(key); ok {
			r.(*remote).serve(w, req, path)
		} else {
			fail(w, req, fmt.Errorf("%w: no such repository is open", ErrRefused))
		}
	})
}

func (r *remote) serve(w http.ResponseWriter, req *http.Request, path string) {
	listsRefs := req.Method == http.MethodGet && path == refsPath && req.URL.RawQuery == refsQuery
	fetches := req.Method == http.MethodPost && path == packPath && req.URL.RawQuery == ""
	if !listsRefs && !fetches {
		fail(w, req, r.gateway.record(r.refuse("the repository is open only for fetching")))
		return
	}
	ctx, cancel := context.WithCancel(req.Context())
	defer cancel()
	defer context.AfterFunc(r.open, cancel)()
	forward(w, req.WithContext(ctx), r, func(out *http.Request) {
		u := r.url
		r.mu.Lock()
		u.Path, u.RawQuery = r.path+path, req.URL.RawQuery
		r.mu.Unlock()
		out.URL, out.Host, out.RequestURI, out.Header, out.Trailer = &u, "", "", http.Header{}, nil
		// Other headers, such as X-Original-URL, could turn the token to another use.
		for _, name := range []string{"Accept", "Content-Encoding", "Content-Type", "Git-Protocol", "User-Agent"} {
			out.Header[name] = req.Header[name]
		}
		if r.password != "" {
			out.SetBasicAuth(r.user, r.password)
		}
	})
}

// RoundTrip follows redirects itself, since the guest could not.
func (r *remote) RoundTrip(req *http.Request) (*http.Response, error) {
	transport, err := r.connect(req.Context())
	if err != nil {
		return nil, err
	}
	client := http.Client{Transport: &secretTransport{next: transport, secrets: r.secrets}, CheckRedirect: r.follow}
	reply, err := client.Do(req)
	switch {
	case err != nil:
		return nil, err
	case reply.StatusCode != http.StatusUnauthorized:
		return reply, nil
	}
	reply.Body.Close() // passed on, it would make git ask for a password
	if r.password == "" {
		return nil, fmt.Errorf("%s does not exist, or needs a token", &r.url)
	}
	return nil, fmt.Errorf("%s did not accept the token", &r.url)
}

func (r *remote) connect(ctx context.Context) (*http.Transport, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.transport == nil {
		route, err := r.gateway.route(ctx, r.decide())
		if err != nil {
			return nil, err
		}
		r.transport = route.transport(route.dial)
	}
	return r.transport, nil
}

// follow lets the server say that the repository has another name on the same host.
func (r *remote) follow(next *http.Request, before []*http.Request) error {
	path, listsRefs := strings.CutSuffix(next.URL.Path, refsPath)
	if !listsRefs || next.URL.RawQuery != refsQuery || next.URL.Scheme != r.url.Scheme || next.URL.Host != r.url.Host || len(before) > 5 {
		return errors.New("the server redirects here; if the repository has moved, clone its new URL")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.path = path
	return nil
}

// secrets returns what must not come back to the guest.
func (r *remote) secrets() []secret.Secret {
	if r.password == "" {
		return nil
	}
	bound := r.gateway.options.Bound(r.host.String())
	if slices.ContainsFunc(bound, func(s secret.Secret) bool { return s.Placeholder == r.password }) {
		return bound
	}
	// As long as the token, since git's protocol counts the bytes of each line.
	return append(slices.Clip(bound), secret.Secret{Value: r.password, Placeholder: strings.Repeat("*", len(r.password))})
}
