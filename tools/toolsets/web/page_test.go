package web

import (
	"strings"
	"testing"
	"unicode/utf8"

	"sandbox-mcp/internal/egress"
)

// A page's encoding is guessed from its start alone, and paginate needs whole characters to cut between.
func TestAPageThatStopsBeingUTF8(t *testing.T) {
	start := "café" + strings.Repeat(" words", 300)
	doc, err := read(t.Context(), egress.Page{ContentType: "text/plain", Body: []byte(start + strings.Repeat("\x80", 5000) + "end")})
	if err != nil || !utf8.ValidString(doc.markdown) {
		t.Fatalf("want valid UTF-8, got %.40q... and the error %v", doc.markdown, err)
	}
	if got := strings.Join(paginate(doc.markdown, 100), ""); got != start+"\uFFFDend" {
		t.Errorf("the pages hold %q", got)
	}
}
