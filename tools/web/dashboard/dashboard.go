// Package dashboard holds the page that `ui` opens: HTML, CSS and JavaScript
// modules, served as they are written. A panel is one file in assets/panels and
// one line in its index.js. Package web has the API that the page calls.
package dashboard

import (
	"embed"
	"net/http"
	"path"
	"strings"
)

//go:embed index.html assets
var files embed.FS

// Handler serves the page at / and the rest under /assets/.
func Handler() http.Handler {
	// Not the host's own table of types, in which a script may be plain text.
	types := map[string]string{".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := strings.TrimPrefix(r.URL.Path, "/")
		if name == "" {
			name = "index.html"
		}
		content, err := files.ReadFile(name)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", types[path.Ext(name)]+"; charset=utf-8")
		_, _ = w.Write(content) // a browser that has gone needs no answer
	})
}
