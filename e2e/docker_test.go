package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// dockerTier is not among allTiers, since its home lasts only as long as a test's engine.
var dockerTier = &tier{name: "docker", isolation: "docker", driver: "docker"}

// dockerHome returns an installation whose sandboxes run on an engine of the test's own.
func dockerHome(t *testing.T, image func() (string, error)) (*testkit.Home, *testkit.Engine) {
	t.Helper()
	engine, err := testkit.StartEngine()
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, engine.Close()) })
	return newHome(t, testkit.Options{Config: dockerTier.settings(t, image)}).With("DOCKER_HOST=" + engine.Host()), engine
}

// dockerAwait waits until the engine lists count things, and returns them.
func dockerAwait(t *testing.T, list func() ([]string, error), count int) (names []string) {
	t.Helper()
	testkit.Check(t, testkit.Poll(func() (err error) {
		if names, err = list(); err == nil && len(names) != count {
			err = fmt.Errorf("the engine has %q, want %d", names, count)
		}
		return err
	}))
	return names
}

func TestDocker(t *testing.T) {
	home, engine := dockerHome(t, busyboxImage)
	c := connect(t, home)
	noted(t, c.exec(t, "echo kept >file; touch /installed"), "isolation docker", "shares the kernel")

	t.Run("hardened", func(t *testing.T) {
		type mount struct{ Type string }
		container, err := testkit.EngineGet[struct {
			State      struct{ Pid int }
			Mounts     []mount
			HostConfig struct {
				Privileged, ReadonlyRootfs bool
				NetworkMode                string
				Memory                     int64
			}
		}](engine, "/containers/"+dockerAwait(t, engine.Containers, 1)[0]+"/json")
		testkit.Check(t, err)
		equal(t, "privileged, read-only, network, memory", fmt.Sprint(container.HostConfig), "{false true none 536870912}")
		equal(t, "mounts", container.Mounts, slices.Repeat([]mount{{"volume"}}, 3))
		if ids := strings.Fields(c.sh(t, "cat /proc/self/uid_map")); ids[2] == "4294967295" {
			t.Errorf("the sandbox has the ids of the engine's host: %v", ids)
		}
		matches(t, c.sh(t, "cat /proc/self/status"), "NoNewPrivs:\t1", "Seccomp:\t2")
		c.fails(t, "ls /volumes")
		c.sh(t, "[ -d /sys/devices ]")
	})
	t.Run("a killed keeper leaves no container, and the files", func(t *testing.T) {
		c.keeper(t).Kill()
		dockerAwait(t, engine.Containers, 0)
		equal(t, "files", c.sh(t, "cat file /installed"), "kept")
	})
	t.Run("reset and destroy free the engine's volumes", func(t *testing.T) {
		const image, data, system = 1, 1, 1
		dockerAwait(t, engine.Volumes, image+data+system)
		c.call(t, "reset", nil)
		c.call(t, "delete_snapshot", args{"snapshot_name": "previous"})
		dockerAwait(t, engine.Volumes, image+data)
		equal(t, "files", c.sh(t, "[ ! -e /installed ] && cat file"), "kept")
		c.call(t, "destroy", args{"sandbox": "default", "wipe_workspace": true})
		dockerAwait(t, engine.Volumes, image)
		dockerAwait(t, engine.Containers, 0)
	})
}
