package ignore

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/internal/tree"
)

func TestAgreesWithGit(t *testing.T) {
	testkit.Check(t, testkit.Need("git"))
	dir := t.TempDir()
	for _, folder := range []string{"", "a", "b", "a/a", "a/b", "b/a/b"} {
		testkit.Check(t, os.MkdirAll(filepath.Join(dir, folder), 0o755))
		for _, name := range []string{"x.c", "x.o", "ab", "1", "#x", "x "} {
			testkit.Check(t, os.WriteFile(filepath.Join(dir, folder, name), nil, 0o644))
		}
	}
	testkit.Check(t, exec.Command("git", "init", "-q", dir).Run())
	root, err := os.Open(dir)
	testkit.Check(t, err)
	defer root.Close()

	parts := rapid.SampledFrom([]string{"a", "b", "*", "**", "*.o", "x.?", "a*", "[!a]", "[[:digit:]]", "x.[a-d]", `\#x`, "#x", `x\ `, "ab  "})
	line := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"", "", "!", "/", "!/"}).Draw(t, "start") + strings.Join(rapid.SliceOfN(parts, 1, 3).Draw(t, "parts"), "/") +
			rapid.SampledFrom([]string{"\n", "\n", "/\n", "\r\n"}).Draw(t, "end")
	})
	for seed := range 100 {
		texts := map[string]string{}
		for i, folder := range []string{".", "a"} {
			texts[folder] = strings.Join(rapid.SliceOfN(line, 1, 5).Example(2*seed+i), "")
			testkit.Check(t, os.WriteFile(filepath.Join(dir, folder, ".gitignore"), []byte(texts[folder]), 0o644))
		}
		listed, err := exec.Command("git", "-C", dir, "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore").Output()
		testkit.Check(t, err)
		want, got := strings.FieldsFunc(string(listed), func(r rune) bool { return r == 0 }), []string{}
		filter := Rules{}.Filter()
		testkit.Check(t, tree.Walker{Enter: filter.Enter, Omit: filter.Omit, Visit: func(n *tree.Node) error {
			if n.Kind == tree.File {
				got = append(got, n.Path)
			}
			return nil
		}}.Walk(t.Context(), tree.Dir(root.Fd())))
		slices.Sort(got)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("with %q (-git +ours):\n%s", texts, diff)
		}
	}
}
