package web

import (
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"strings"
	"sync"
	"time"
)

// Access is what the holder of a key may do.
type Access int

const (
	// Caller may use every tool, and approve nothing.
	Caller Access = iota + 1
	// Approver is a person who opened a link that only a terminal was given.
	Approver
)

// LinkLifetime is how long a link waits to be opened.
const LinkLifetime = 10 * time.Minute

// digest stands for a key or a code, so that the time of a look-up tells nothing about it.
type digest [sha256.Size]byte

func digestOf(secret string) digest { return sha256.Sum256([]byte(secret)) }

type link struct {
	access  Access
	expires time.Time
}

// keyring is the token, the codes of unopened links, and the keys that opened ones were traded for.
//
// Keys travel in a header and never in a cookie, which a browser would also
// send to the other ports of localhost, where sandboxes serve.
type keyring struct {
	mu    sync.RWMutex
	keys  map[digest]Access
	links map[digest]link
}

func (k *keyring) admit(key string, access Access) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.keys == nil {
		k.keys = map[digest]Access{}
	}
	k.keys[digestOf(key)] = access
}

// Link returns the path of a link that opens the dashboard once. Its code is in
// the fragment, which a browser sends nowhere.
func (s *Server) Link(access Access) string {
	k, code := &s.keys, rand.Text()
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.links == nil {
		k.links = map[digest]link{}
	}
	k.links[digestOf(code)] = link{access, time.Now().Add(LinkLifetime)}
	return "/#link=" + code
}

func (k *keyring) redeem(code string) (key string, ok bool) {
	k.mu.Lock()
	l, ok := k.links[digestOf(code)]
	delete(k.links, digestOf(code))
	k.mu.Unlock()
	if !ok || time.Now().After(l.expires) {
		return "", false
	}
	key = rand.Text()
	k.admit(key, l.access)
	return key, true
}

func (k *keyring) accessOf(r *http.Request) Access {
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return 0
	}
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.keys[digestOf(strings.TrimSpace(key))]
}

func (k *keyring) require(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if k.accessOf(r) == 0 {
			w.Header().Set("WWW-Authenticate", `Bearer realm="sandbox-mcp"`)
			writeError(w, refuse(http.StatusUnauthorized, "the token is missing or wrong; send the header `Authorization: Bearer TOKEN`. "+
				"The server said where the token is when it started"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (s *Server) redeemLink(w http.ResponseWriter, r *http.Request) error {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(10 * time.Second)) // the caller has shown no key yet
	body, err := decodeBody[struct{ Code string }](w, r)
	if err != nil {
		return err
	}
	key, ok := s.keys.redeem(body.Code)
	if !ok {
		return refuse(http.StatusUnauthorized, "this link has been used or has expired; press Enter where `sandbox-mcp ui` runs for a new one")
	}
	return writeJSON(w, struct {
		Key string `json:"key"`
	}{key})
}
