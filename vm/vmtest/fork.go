package vmtest

import (
	"testing"

	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/vm"
)

// Fork copies the running machine g from the volumes of one spec to those of another, and checks the copy.
func Fork(t *testing.T, driver vm.Restorer, g Guest, from, to vm.Spec) Guest {
	t.Helper()
	g.Sh(t, "unexported=kept; echo before >/workspace/forked")
	resume, err := g.Suspend(t.Context())
	testkit.Check(t, err)
	saved, err := g.Machine.(vm.Saver).Fork()
	testkit.Check(t, err)
	defer saved.Close()
	testkit.Check(t, vm.CopyDisks(from.Dir, to.Dir))
	testkit.Check(t, resume())
	g.Sh(t, "echo after >/workspace/forked")

	revived, err := vm.Revive(t.Context(), driver, to, saved)
	testkit.Check(t, err)
	t.Cleanup(revived.Kill)
	clone := Guest{revived}
	equal(t, "the copy", clone.Sh(t, "sync; echo 3 >/proc/sys/vm/drop_caches; sleep 0.1; cp /bin/busybox /copy; echo $unexported $(cat /workspace/forked)"), "kept before")
	return clone
}

func (s *suite) testFork(t *testing.T, g Guest, spec vm.Spec) {
	driver, ok := s.driver.(vm.Restorer)
	if !ok {
		return
	}
	t.Run("fork", func(t *testing.T) {
		to := spec
		to.Dir = TempDir(t)
		testClock(t, Fork(t, driver, g, spec, to))
	})
}
