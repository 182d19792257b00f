package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"sandbox-mcp/internal/testkit"
)

// Each script has a home of its own that makes containers on the host image,
// $IMAGE in a registry that its tools may not pull from, and $ROOTFS to import.
func TestScripts(t *testing.T) {
	binary, err := testkit.Binary()
	testkit.Check(t, err)
	image, err := busyboxImage()
	testkit.Check(t, err)
	rootfs, err := testkit.BusyboxTar(runtime.GOARCH)
	testkit.Check(t, err)

	deadline, _ := t.Deadline()
	testscript.Run(t, testscript.Params{
		Dir:      filepath.Join("..", "testdata", "script"),
		Deadline: deadline,
		Setup: func(env *testscript.Env) error {
			home, err := testkit.NewHome(testkit.Options{Config: testkit.Settings("container", "host") + "image_registries = []\n"})
			if err != nil {
				return err
			}
			env.Defer(func() {
				if err := home.Close(); err != nil {
					t.Error(err)
				}
			})
			path := filepath.Dir(binary) + string(os.PathListSeparator) + os.Getenv("PATH")
			env.Vars = append(env.Vars, home.With("PATH="+path, "IMAGE="+image, "ROOTFS="+rootfs).Command().Env...)
			return nil
		},
	})
}
