package egress

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sandbox-mcp/internal/egress/mirror"
)

func TestWhatIsDialled(t *testing.T) {
	t.Setenv(mirror.Pip, "https://me:pw@mirror.test:8443/simple")
	hostsFile := filepath.Join(t.TempDir(), "hosts")
	if err := os.WriteFile(hostsFile, []byte("127.0.0.1 listed.test # a.test\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	type row struct {
		allow, deny, approved string
		host                  string
		port                  int
		dns, want             string // want is the addresses dialled, or "ask" or "no" for a refusal
	}
	const own = "203.0.113.7"
	rows := []row{
		{"", "", "", "a.test", 443, siteAddress, "ask"},
		{"a.test", "", "", "A.Test.", 22, siteAddress, siteAddress},
		{"a.test:443", "", "", "a.test", 80, siteAddress, "ask"},
		{"*.a.test", "", "", "x.y.a.test", 80, siteAddress, siteAddress},
		{"*.a.test", "", "", "a.test", 80, siteAddress, "ask"},
		{"*.a.test", "", "", "xa.test", 80, siteAddress, "ask"},
		{"a.test", "", "", siteAddress, 80, "", "ask"},
		{"*", "", "", "a.test", 80, "10.0.0.1 " + siteAddress, siteAddress},
		{"*", "", "", "a.localhost", 80, siteAddress, "ask"},
		{"*", "", "", "2130706433", 80, siteAddress, "no"},
		{"*", "", "", "a.test\r\nX: y", 80, siteAddress, "no"},
		{"*", "", "", GitHost, 80, siteAddress, "no"},
		{"* 10.0.0.0/8", "", "", "a.test", 80, "10.0.0.1", "10.0.0.1"},
		{"0.0.0.0/0", "", "", "127.0.0.1", 80, "", "ask"},
		{"0.0.0.0/0", "", "", "169.254.169.254", 80, "", "no"},
		{"169.254.169.254", "", "", "169.254.169.254", 80, "", "169.254.169.254"},
		{"a.test", "", "", "a.test", 80, "127.0.0.1", "127.0.0.1"},
		{"a.test", "", "a.test:80", "a.test", 80, "169.254.169.254", "no"},

		{"a.test", "*.test", "a.test", "a.test", 80, siteAddress, "no"},
		{"a.test", "a.test:22", "", "a.test", 80, siteAddress, siteAddress},
		{"a.test", "192.0.2.0/24", "", "a.test", 80, siteAddress, "no"},
		{"a.test", "192.0.2.0/24", "", "a.test", 80, "64:ff9b::192.0.2.1", "no"},
		{"*", "@code", "", "github.com", 22, siteAddress, "no"},
		{"*", "@unreadable", "", "a.test", 80, siteAddress, "no"},

		{"@packages", "", "", "example.debian.org", 80, "10.0.0.1", "10.0.0.1"},
		{"@packages", "", "", "example.debian.org", 22, siteAddress, "ask"},
		{"@packages", "", "", "example.debian.org", 80, "127.0.0.1", "ask"},
		{"@packages", "", "", "mirror.test", 8443, "127.0.0.1", "127.0.0.1"},
		{"@packages", "", "", "mirror.test", 443, siteAddress, "ask"},
		{"@packages", "", "", "github.com", 443, siteAddress, "ask"},
		{"@code", "", "", "github.com", 443, siteAddress, siteAddress},

		{"", "", "a.test", "a.test", 80, "10.0.0.1", "10.0.0.1"},
		{"", "", "a.test", "a.test", 80, "127.0.0.1", "ask"},
		{"", "", "a.test:80", "a.test", 80, "127.0.0.1", "127.0.0.1"},
		{"", "", "listed.test", "listed.test", 80, "127.0.0.1", "127.0.0.1"},
		{"", "", "a.localhost", "a.localhost", 80, siteAddress, "127.0.0.1 ::1"},

		{"", "", "", HostName, 5432, siteAddress, "127.0.0.1 ::1"},
		{"*", "", HostName, HostName, 22, siteAddress, "no"},
		{"", HostName, "", HostName, 5432, siteAddress, "no"},
	}
	for want, addrs := range map[string]string{
		"ask": "127.0.0.2 ::1 0.0.0.0 :: 10.0.0.1 172.16.0.1 192.168.0.1 100.64.0.1 fd00::1 ::ffff:10.0.0.1 64:ff9b::7f00:1 2002:a00:1:: " + own,
		"no":  "169.254.169.254 fe80::1 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe 224.0.0.1 ff02::1 fd00:ec2::254 100.100.100.200",
	} {
		for addr := range strings.FieldsSeq(addrs) {
			rows = append(rows, row{"*", "", "", "a.test", 80, addr, want}, row{"*", "", "", addr, 80, "", want}, row{"", "", "*.test", "a.test", 80, addr, want})
		}
	}
	for _, r := range rows {
		w := newWorld(t)
		w.options.Policy = func() Policy { return Policy{strings.Fields(r.allow), strings.Fields(r.deny), []int{5432}} }
		w.options.Approved = func() []string { return strings.Fields(r.approved) }
		w.hostsFile, w.isOwn = hostsFile, func(a netip.Addr) bool { return a.String() == own }
		w.dns[r.host] = r.dns
		err := w.Connect(t.Context(), r.host, r.port, nil)
		var got []string
		for _, address := range w.dialed {
			got = append(got, netip.MustParseAddrPort(address).Addr().String())
		}
		slices.Sort(got)
		event := w.lastEvent()
		if errors.Is(err, ErrRefused) {
			got = append(got, map[bool]string{true: "ask", false: "no"}[event.Askable])
		}
		if strings.Join(got, " ") != r.want || event.Allowed != errors.Is(err, errNoServer) {
			t.Errorf("%+v: got %v, %v, recorded as %+v", r, got, err, event)
		}
	}
}

func TestLookupsAndChecks(t *testing.T) {
	w := newWorld(t)
	policy := Policy{Allow: []string{"a.test:22", "b.test:22", "*.c.test"}, Deny: []string{"b.test:22", "d.test"}}
	w.options.Policy, w.options.Resolve = func() Policy { return policy }, nil
	for name, want := range map[string]bool{"a.test.": true, "x.c.test": true, "b.test": false, "d.test": false, "e.test": false, HostName: false, "\x00": false} {
		before := len(w.events)
		allowed, _ := w.Check(name, 0)
		if got := w.MayResolve(name); got != want || allowed != want || (len(w.events) == before) != want {
			t.Errorf("%q: may resolve %t, allowed %t, recorded %v", name, got, allowed, w.events[before:])
		}
	}
	if _, denied := w.Check("d.test", 80); !denied {
		t.Error("d.test is not denied")
	}
	policy.Allow[0] = "e.test"
	if !w.MayResolve("e.test") || w.MayResolve("a.test") {
		t.Error("a change of policy had no effect")
	}
}

func TestAPrivateHostUnderAWildcardCanBeApproved(t *testing.T) {
	w := newWorld(t, "*")
	w.dns["a.test"] = "10.0.0.1"
	contains(t, w.Connect(t.Context(), "a.test", 80, nil).Error(), "a.test:80", "10.0.0.1, a private address")
	if allowed, denied := w.Check("a.test", 0); allowed || denied {
		t.Errorf("allowed %t, denied %t; want neither", allowed, denied)
	}
	w.options.Approved = func() []string { return []string{"a.test"} }
	if err := w.Connect(t.Context(), "a.test", 80, nil); !errors.Is(err, errNoServer) {
		t.Errorf("once approved: %v", err)
	}
}

func TestMirrorEnv(t *testing.T) {
	t.Setenv(mirror.Pip, "https://me:pw@pip.test/simple")
	t.Setenv(mirror.NPM, "https://example.npmjs.org/")
	t.Setenv(mirror.Go, "http://localhost:3000,https://go.test,https://example.golang.org,direct")
	t.Setenv(mirror.Rustup, "http://127.0.0.1:8080")
	want := []string{"PIP_INDEX_URL=https://pip.test/simple", "GOPROXY=https://go.test,https://example.golang.org"}
	if diff := cmp.Diff(want, MirrorEnv()); diff != "" {
		t.Error(diff)
	}
}
