package spawn

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"sandbox-mcp/internal/config"
)

const mega = 1 << 20

func TestPolicyOf(t *testing.T) {
	table := config.Spawn{
		MaxConcurrent: 5, MaxTotal: 1, TotalCPUs: 8, ChildCPUs: 1, TotalMemory: 1025 * mega, ChildMemory: 200 * mega,
		ChildTTL: time.Minute, ChildCanSpawn: true, ChildPeers: config.NoPeers, AllowedImages: []string{"a"},
	}
	c := &config.Config{Spawns: map[string]config.Spawn{"top": table}}
	got, err := PolicyOf(c, Member{Name: "kid", Parent: "top", Root: "top"})
	want := Policy{
		MaxConcurrent: 2, MaxTotal: 1, TotalCPUs: 4, ChildCPUs: 1, TotalMemory: 512 * mega, ChildMemory: 128 * mega,
		ChildTTL: 30 * time.Second, ChildPeers: config.NoPeers, AllowedImages: []string{"a"},
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
	for member, reason := range map[Member]string{
		{Name: "other", Root: "other"}:                    "[spawn.other]",
		{Name: "top", Parent: "default", Root: "default"}: "child_can_spawn",
		{Name: "grandkid", Parent: "kid", Root: "top"}:    "grandchild",
	} {
		if _, err := PolicyOf(c, member); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%v: got %v, want a refusal with %q", member, err, reason)
		}
	}
}

func anyPolicy(t *rapid.T) Policy {
	count := func(least int) int { return rapid.IntRange(least, 9).Draw(t, "count") }
	memory := func() config.Size { return config.Size(rapid.IntRange(128, 2048).Draw(t, "memory")) * mega }
	return Policy{MaxConcurrent: count(0), MaxTotal: count(0), TotalCPUs: count(1), ChildCPUs: count(1), TotalMemory: memory(), ChildMemory: memory()}
}

func TestAdmittedChildrenStayWithinThePolicyThatTheirsDerivesFrom(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bound := anyPolicy(t)
		p, used := bound, Usage{}
		if rapid.Bool().Draw(t, "derived") {
			p = p.derive()
		}
		for range 12 {
			asked := Size{rapid.IntRange(0, 12).Draw(t, "cpus"), config.Size(rapid.SampledFrom([]int{0, 128, 300, 4096}).Draw(t, "memory")) * mega}
			got, clamped := p.Fit(asked, 8)
			if lowered := asked.CPUs > got.CPUs || asked.Memory > got.Memory; lowered != (len(clamped) > 0) {
				t.Fatalf("%v became %v, with the notes %q", asked, got, clamped)
			}
			if got.CPUs < 1 || got.CPUs > min(8, bound.ChildCPUs) || got.Memory < config.MinMemory || got.Memory > bound.ChildMemory {
				t.Fatalf("%v became %v", asked, got)
			}
			if p.Admit("parent", used, got) == nil {
				used.Add(got)
				used.Spawned++
			} else if asked == (Size{}) && used == (Usage{}) && p.MaxConcurrent > 0 && p.MaxTotal > 0 {
				t.Fatal("a first child of no particular size was refused")
			}
		}
		if used.Running > bound.MaxConcurrent || used.Spawned > bound.MaxTotal || used.CPUs > bound.TotalCPUs || used.Memory > bound.TotalMemory {
			t.Fatalf("%+v is over %+v", used, bound)
		}
	})
}

func TestImage(t *testing.T) {
	for _, c := range []struct{ allowed, asked, want string }{
		{"", "", "own"}, {"", "own", "own"}, {"", "a", ""},
		{"A B", "", "a"}, {"A OWN", "", "own"}, {"A B", "b", "b"}, {"A B", "own", ""},
	} {
		got, err := Policy{AllowedImages: strings.Fields(c.allowed)}.Image(c.asked, "own", strings.ToLower)
		if got != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestConnect(t *testing.T) {
	root, stranger := Member{Name: "root", Root: "root"}, Member{Name: "stranger", Root: "stranger"}
	child := func(peers config.Peers) Member { return Member{string(peers), "root", "root", peers} }
	family, all, none := child(config.FamilyPeers), child(config.AllPeers), child(config.NoPeers)
	for pair, want := range map[[2]Member]bool{
		{root, stranger}: true, {family, root}: true, {family, all}: true, {all, stranger}: true, {none, none}: true,
		{family, stranger}: false, {none, root}: false, {none, all}: false,
	} {
		if there, back := Connect(pair[0], pair[1]), Connect(pair[1], pair[0]); (there == nil) != want || (back == nil) != want {
			t.Errorf("%v: %v, and back %v", pair, there, back)
		}
	}
}
