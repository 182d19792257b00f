package config

import (
	"fmt"
	"net/url"
)

// Web is the settings of the toolset web.
type Web struct {
	SearXNG string // the server's URL; empty if there is none
}

// webKeys are the keys of [web], which only the file sets.
func webKeys(w *Web) []key {
	return []key{{name: "searxng", field: text(&w.SearXNG, parseServer)}}
}

func parseServer(s string) (string, error) {
	if u, err := url.Parse(s); s != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return "", fmt.Errorf("%q is not a server's URL; write it like http://localhost:8888", s)
	}
	return s, nil
}
