package egress

import (
	"errors"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestRepositoryURLs(t *testing.T) {
	for _, c := range []struct{ repo, token, want string }{
		{"https://Example.com:443/a/b/?x#y", "", "https://example.com/a/b x-access-token:"},
		{"git@example.com:a/b.git", "t", "https://example.com/a/b.git x-access-token:t"},
		{"ssh://git@example.com:2222/a/b", "me:t", "https://example.com/a/b me:t"},
		{"https://me:t@example.com:8443/a", "", "https://example.com:8443/a me:t"},
		{"https://me@example.com/a", "t", "https://example.com/a me:t"},
		{"https://t@example.com/a", "", "https://example.com/a x-access-token:t"},
		{"https://t:x-oauth-basic@example.com/a", "", "https://example.com/a x-access-token:t"},
		{"http://example.com/a", "", "http://example.com/a x-access-token:"},
		{"http://me:t@example.com/a", "", "never sent over plain HTTP"},
		{"file:///etc", "", "not a URL"},
		{"--upload-pack=x", "", "not a URL"},
		{"https://me:" + token + "@example.com:x/", "", "not a URL"},
	} {
		g, err := parseGitURL(c.repo, c.token)
		got := g.url.String() + " " + g.user + ":" + g.password
		if err != nil {
			got = err.Error()
		}
		contains(t, got, c.want)
		lacks(t, got, token)
	}
}

func TestWhichRepositoriesOpen(t *testing.T) {
	for _, c := range []struct {
		allow, deny, host string
		opens             bool
	}{
		{"a.test", "", "a.test", true}, {"a.test", "", "github.com", true}, {"a.test", "", "b.test", false},
		{"", "", "github.com", false}, {"*", "@code", "github.com", false},
	} {
		g := NewGateway(Options{Policy: func() Policy { return Policy{Allow: strings.Fields(c.allow), Deny: strings.Fields(c.deny)} }})
		if _, err := g.OpenRepository("https://"+c.host+"/a/b", ""); errors.Is(err, ErrRefused) == c.opens || g.MayResolve(GitHost) != c.opens {
			t.Errorf("%+v: %v", c, err)
		}
		if allowed, _ := g.Check("github.com", 443); allowed {
			t.Errorf("%+v: the whole host is open", c)
		}
	}
}

func TestCloneFromARealServer(t *testing.T) {
	testkit.Check(t, testkit.Need("git"))
	program := must(exec.LookPath("git"))
	w, dir := newWorld(t, site), t.TempDir()
	bindToken(w)
	gateway := w.listen(func(conn *net.TCPConn) { w.join(conn, GitHost+":80") })
	git := func(args ...string) string {
		cmd := exec.Command(program, append([]string{"-c", "user.name=T", "-c", "user.email=t@example.com"}, args...)...)
		cmd.Dir = dir
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "http_proxy=http://" + gateway.Addr().String()}
		out, err := cmd.CombinedOutput()
		if err != nil {
			return "failed: " + string(out)
		}
		return string(out)
	}
	for _, name := range []string{"one.git", "two.git"} {
		git("init", name)
		git("-C", name, "commit", "--allow-empty", "-m", "first of "+name)
	}
	backend := &cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me"}}
	w.serve("443", func(rw http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch {
		case strings.HasPrefix(r.URL.Path, "/echo/"):
			http.Error(rw, "you sent "+password, http.StatusNotFound)
		case password != token:
			rw.WriteHeader(http.StatusUnauthorized)
		case strings.HasPrefix(r.URL.Path, "/old/"):
			http.Redirect(rw, r, "/one.git/info/refs?"+r.URL.RawQuery, http.StatusMovedPermanently)
		case strings.HasPrefix(r.URL.Path, "/away/"):
			http.Redirect(rw, r, "https://other.test/one.git/info/refs?"+r.URL.RawQuery, http.StatusFound)
		default:
			backend.ServeHTTP(rw, r)
		}
	})
	open := func(path, token string) Repository {
		r := must(w.OpenRepository("https://example.com/"+path, token))
		t.Cleanup(r.Close)
		return r
	}

	r := open("one.git", token)
	lacks(t, git("clone", r.GuestURL, "copy"), "failed")
	contains(t, git("-C", "copy", "log"), "first of one.git")
	contains(t, git("-C", "copy", "push", "origin", "HEAD:new"), "failed", "only for fetching")
	contains(t, w.get(r.GuestURL+"/../two.git/info/refs?"+refsQuery, w.issuer, ""), "403")
	contains(t, w.get(r.GuestURL+"/HEAD", w.issuer, ""), "403")

	lacks(t, git("clone", "--depth=1", open("old", placeholder).GuestURL, "moved"), "failed")
	contains(t, git("ls-remote", open("away", token).GuestURL), "failed", "other.test", "clone its new URL")
	contains(t, git("ls-remote", open("one.git", "").GuestURL), "needs a token")
	contains(t, git("ls-remote", open("one.git", "wrong-token").GuestURL), "did not accept")
	contains(t, git("ls-remote", open("echo", "unbound-token").GuestURL), "you sent *************")
	r.Close()
	contains(t, git("ls-remote", r.GuestURL), "no such repository")
}
