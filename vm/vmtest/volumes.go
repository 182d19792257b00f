package vmtest

import (
	"path/filepath"
	"testing"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/vm"
)

const (
	changeImage = "echo mine >/etc/changed && rm /etc/removed"
	// showImage prints pristine, or what changeImage made of it.
	showImage         = "cat /etc/changed; cat /etc/removed 2>/dev/null || echo gone"
	pristine, changed = "image\nimage", "mine\ngone"
)

// sharedImage boots a second machine beside the first.
func (s *suite) sharedImage(t *testing.T, first Guest) {
	first.Sh(t, changeImage+" && touch /workspace/first && sync")
	second := Boot(t, s.driver, s.spec(t))
	equal(t, "the second machine's image", second.Sh(t, showImage), pristine)
	equal(t, "the second machine's workspace", second.Sh(t, "ls -A /workspace"), "")
	equal(t, "the first machine's image", first.Sh(t, showImage), changed)
}

// volumes follows one machine's volumes through every way of stopping.
func (s *suite) volumes(t *testing.T) {
	spec := s.spec(t)
	g := Boot(t, s.driver, spec)
	equal(t, "locked while running", hostfs.Held(vm.LockFile(spec.Dir)), true)
	g.Sh(t, changeImage+" && echo data >/workspace/before-shutdown")
	testkit.Check(t, g.Shutdown(t.Context()))

	spec.Disk *= 3
	g = Boot(t, s.driver, spec)
	equal(t, "system after a shutdown", g.Sh(t, showImage), changed)
	equal(t, "data after a shutdown", g.Sh(t, "cat /workspace/before-shutdown"), "data")
	if s.VM {
		checkSize(t, g, spec)
	}
	g.write(t, "/etc/before-kill", "system ")
	g.write(t, "/workspace/before-kill", "data")
	g.Kill()

	g = Boot(t, s.driver, spec)
	equal(t, "acknowledged writes after a kill", g.Sh(t, "cat /etc/before-kill /workspace/before-kill"), "system data")
	g.Kill()

	testkit.Check(t, hostfs.RemoveAll(filepath.Join(spec.Dir, vm.SystemVolume)))
	g = Boot(t, s.driver, spec)
	equal(t, "a dropped system", g.Sh(t, showImage), pristine)
	equal(t, "data beside a dropped system", g.Sh(t, "cat /workspace/before-shutdown"), "data")
}
