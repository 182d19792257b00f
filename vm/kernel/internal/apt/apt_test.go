package apt

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/testkit"
)

func TestPickMirrors(t *testing.T) {
	for targets, want := range map[string]mirrors{
		"":                                       {},
		"nodistro vendor\nbookworm-vendor other": {},
		"bookworm first\nbookworm second\n":      {main: "first"},
		"stable main\nstable-security security":  {"main", "security"},
		"bookworm vendor\nbookworm main\nbookworm-updates main\nbookworm-security security\n": {"main", "security"},
	} {
		if got := pickMirrors(targets, "bookworm"); got != want {
			t.Errorf("%q: got %+v, want %+v", targets, got, want)
		}
	}
}

func TestOSField(t *testing.T) {
	const osRelease = "VERSION_ID=\"24.04\"\nID_LIKE=debian\nID=ubuntu\n"
	for name, want := range map[string]string{"ID": "ubuntu", "VERSION_ID": "24.04", "NAME": ""} {
		if got := osField([]byte(osRelease), name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestStatusBecomesProgress(t *testing.T) {
	var got []progress.Update
	ctx := progress.With(t.Context(), func(u progress.Update) { got = append(got, u) })
	_, err := newStatus(ctx, "200").Write([]byte("noise\ndlstatus:1:25.0000:Retrieving file 1 of 1\n"))
	if err != nil || len(got) != 1 || got[0].Done != 50 || got[0].Total != 200 {
		t.Errorf("got %+v, %v; want 50 of 200", got, err)
	}
}

// updateFrom has a private apt read its lists from a local mirror.
func updateFrom(ctx context.Context, t *testing.T, mirror http.HandlerFunc) error {
	testkit.Check(t, testkit.Need("/usr/bin/apt-get"))
	server := httptest.NewServer(mirror)
	defer server.Close()
	apt, err := newPrivate(mirrors{main: server.URL}, "arm64", t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	_, err = apt.output(ctx, "apt-get", "-o", "Acquire::http::Proxy::127.0.0.1=DIRECT", "update")
	return err
}

func TestUnsignedMirrorIsRefused(t *testing.T) {
	err := updateFrom(t.Context(), t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/Release") {
			http.NotFound(w, r)
			return
		}
		_, _ = w.Write([]byte("Codename: trixie\nComponents: main\n"))
	})
	if err == nil || !strings.Contains(err.Error(), "is not signed") {
		t.Errorf("got %v, want apt's complaint", err)
	}
}

func TestCancelStopsApt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := updateFrom(ctx, t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done() // apt's download process has gone
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
}
