package hostgit

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestHooksAreFoundWhateverTheProjectIsCalled(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "[old] project")
	testkit.Check(t, os.Rename(emptyRepository(t).Top, dir))
	r, err := Find(t.Context(), dir)
	testkit.Check(t, err)
	hook := r.CommonDir + "/hooks/pre-commit"
	testkit.Check(t, os.MkdirAll(filepath.Dir(hook), 0o755))
	testkit.Check(t, os.Symlink("../../check.sh", hook))
	if programs := r.Programs(); !slices.Contains(programs, hook) {
		t.Errorf("%s is not among %q", hook, programs)
	}
}
