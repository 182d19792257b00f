package base

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/internal/tree"
)

func contents(t *testing.T, b *Base) map[string]string {
	all := map[string]string{}
	for path, r := range b.All() {
		content, ok := b.Content(r)
		if all[path] = string(content); !ok {
			t.Errorf("%q has lost its content", path)
		}
	}
	return all
}

func TestSurvivesMergesAndRestarts(t *testing.T) {
	dir, random, want := t.TempDir(), rand.New(rand.NewPCG(1, 2)), map[string]string{}
	b, err := Open(dir)
	testkit.Check(t, err)
	for round := range 200 {
		batch, origin := b.Begin(), b.Origin(Origin{Host: "/h", Guest: "/g"})
		for range 1 + random.IntN(3) {
			path := fmt.Sprintf("/g/\xff%d", random.IntN(40))
			if random.IntN(3) == 0 {
				batch.Set(path, Record{})
				delete(want, path)
				continue
			}
			content := strings.Repeat("x", 1<<random.IntN(14))
			state := tree.State{Kind: tree.File, Size: int64(len(content)), Digest: sha256.Sum256([]byte(content))}
			batch.Set(path, Record{State: state, Origin: origin, Content: batch.Keep(path, state.Digest, []byte(content))})
			want[path] = content
		}
		testkit.Check(t, batch.Commit())
		if round%7 == 0 {
			b, err = Open(dir)
			testkit.Check(t, err)
		}
		if diff := cmp.Diff(want, contents(t, b)); diff != "" {
			t.Fatalf("round %d (-want +got):\n%.2000s", round, diff)
		}
	}
	if files, _ := os.ReadDir(dir); len(files) > maxSegments {
		t.Errorf("%d files are left", len(files))
	}

	testkit.Check(t, os.Truncate(b.segmentFile(b.segments[len(b.segments)-1].number), 5))
	if _, err := Open(dir); err != nil {
		t.Errorf("with a damaged segment: %v", err)
	}
}
