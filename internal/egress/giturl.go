package egress

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"sandbox-mcp/internal/egress/rule"
)

// gitURL is where a repository is, and how to log in to it.
type gitURL struct {
	target
	url            url.URL // without credentials
	user, password string
}

// parseGitURL never quotes repo in an error, since it may hold a token.
func parseGitURL(repo, token string) (g gitURL, err error) {
	repo = strings.TrimSpace(repo)
	if host, path, ok := strings.Cut(repo, ":"); ok && !strings.Contains(repo, "://") && strings.Contains(host, "@") {
		repo = "ssh://" + host + "/" + strings.TrimPrefix(path, "/")
	}
	u, err := url.Parse(repo)
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" && u.Scheme != "ssh" {
		return g, errors.New("the repository is not a URL; write it like https://example.com/owner/name.git")
	}
	if g.host, err = rule.ParseHost(u.Hostname()); err != nil {
		return g, fmt.Errorf("the repository's host: %w", err)
	}
	if u.Scheme == "ssh" { // its user and port mean nothing to HTTPS
		u.Scheme, u.User, g.port = "https", nil, httpsPort
	} else if g.port, err = rule.PortOf(u); err != nil {
		return g, fmt.Errorf("the repository's port: %w", err)
	}
	g.url = url.URL{Scheme: u.Scheme, Host: g.authority(u.Scheme), Path: strings.TrimRight(u.Path, "/")}
	g.logIn(u.User, strings.TrimSpace(token))
	if g.password != "" && u.Scheme == "http" {
		return g, errors.New("a token is never sent over plain HTTP; use an https:// URL")
	}
	return g, nil
}

// logIn takes the credentials from token, and what that lacks from the URL.
func (g *gitURL) logIn(inURL *url.Userinfo, token string) {
	g.user = inURL.Username()
	g.password, _ = inURL.Password()
	if user, password, ok := strings.Cut(token, ":"); ok {
		g.user, g.password = user, password
	} else if token != "" {
		if g.password == "x-oauth-basic" {
			g.user = ""
		}
		g.password = token
	}
	if g.password == "" || g.password == "x-oauth-basic" { // the token is in the user's place
		g.user, g.password = "", g.user
	}
	if g.host.Name == "bitbucket.org" {
		g.user = cmp.Or(g.user, "x-token-auth")
	}
	g.user = cmp.Or(g.user, "x-access-token")
}
