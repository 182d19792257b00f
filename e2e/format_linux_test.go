package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/state"
)

// A fixture is a whole state folder, written once by the release that brings
// its format. Its records name the project's folder, so that is always the same.
const formatProject = "/mnt/project"

func formatFixture(format int) string {
	return fmt.Sprintf("../testdata/state/format-%d.tar.gz", format)
}

// formatHome returns an ordinary user's installation with no state yet.
func formatHome(t *testing.T, mount func(dir, size string)) *testkit.Home {
	mount(filepath.Dir(formatProject), "1m")
	home := newHome(t, testkit.Options{Config: testkit.Settings("container", "host") + "[spawn.default]\n", Ordinary: true})
	home.Project = formatProject
	testkit.Check(t, errors.Join(
		os.MkdirAll(formatProject+"/synced", 0o755),
		os.WriteFile(formatProject+"/synced/saved", []byte("synced\n"), 0o644),
		os.WriteFile(formatProject+"/notes", []byte("first\nsecond\n"), 0o644),
	))
	formatHandOver(t, formatProject)
	return home
}

func formatHandOver(t *testing.T, dir string) {
	if os.Getuid() == 0 {
		mustRun(t, exec.Command("chown", "-hR", fmt.Sprintf("%d:%[1]d", testkit.OrdinaryID), dir))
	}
}

// formatWrite makes the fixture of the present format.
func formatWrite(t *testing.T, home *testkit.Home) {
	c := connectAs(t, testkit.Dialer{Elicit: (&person{answer: "always"}).elicit}, home)
	c.setSecret(t, "STORED", "not-a-real-secret")
	c.call(t, "request_egress", egress("approved.test"))
	c.call(t, "build_image", args{"name": "built", "containerfile": "FROM host\nRUN echo built >/opt/built\n"})
	c.call(t, "write_file", args{"sandbox": "wiped", "path": "dropped", "content": "dropped\n"})
	c.call(t, "reset", args{"sandbox": "wiped", "wipe_workspace": true})
	c.call(t, "write_file", args{"sandbox": "destroyed", "path": "kept", "content": "kept\n"})
	c.call(t, "destroy", args{"sandbox": "destroyed"})
	c.call(t, "destroy_child", args{"name": c.call(t, "spawn", nil).Name})
	c.call(t, "upload", args{"local_path": "notes"})
	c.call(t, "sync_start", args{"local_dir": "synced", "sandbox_dir": "/workspace/synced"})
	c.call(t, "expose", args{"port": 48123})
	c.call(t, "bg", args{"name": "lasting", "command": "echo lasting; sleep 600", "restart": true})
	c.sh(t, "echo third >>notes; rm /etc/os-release")
	c.furnish(t)
	c.call(t, "snapshot", args{"snapshot_name": "saved"})
	testkit.Check(t, errors.Join(c.Close(), home.Stop()))
	mustRun(t, exec.Command("tar", "--xattrs", "--owner=0", "--group=0", "--numeric-owner", "--sort=name", "-C", home.Dir, "-czf", formatFixture(state.Format), "state"))
}

func TestEveryStoredFormatOpensWhole(t *testing.T) {
	for format := 1; format <= state.Format; format++ {
		t.Run(fmt.Sprint(format), func(t *testing.T) {
			withOwnMounts(t, func(mount func(dir, size string)) {
				if os.Getenv("WRITE_FORMAT") == fmt.Sprint(format) && format == state.Format {
					formatWrite(t, formatHome(t, mount))
				}
				home := formatHome(t, mount)
				mustRun(t, exec.Command("tar", "--xattrs", "--no-same-owner", "-C", home.Dir, "-xpzf", formatFixture(format)))
				formatHandOver(t, filepath.Join(home.Dir, "state"))
				formatCheck(t, home)
			})
		})
	}
}

func formatCheck(t *testing.T, home *testkit.Home) {
	ended, err := state.EndedChildren.List(t.Context(), state.Open(filepath.Join(home.Dir, "state")), formatProject) // a server forgets them after a day
	if err != nil || len(ended) != 1 || ended[0].Parent != "default" {
		t.Errorf("ended children: %+v, %v", ended, err)
	}
	c := connect(t, home)
	in := func(sandbox, command, want string) {
		t.Helper()
		ran(t, c.execIn(t, sandbox, command), 0, want)
	}
	equal(t, "states", c.states(t), map[string]string{"default": "stopped", "wiped": "stopped", "destroyed": "workspace"})
	c.cli(t, "audit", "--verify")
	matches(t, c.call(t, "history", nil).Text, "echo third")
	matches(t, c.cli(t, "allow", "--list"), `approved\.test`)
	matches(t, c.call(t, "children", nil).Text, "1 of 10 in all")

	c.stillFurnished(t)
	c.awaitOutput(t, "lasting", "lasting")
	in("default", `[ ! -e /etc/os-release ] && [ "$(echo "$STORED" | tr a-z A-Z)" = NOT-A-REAL-SECRET ]`, "")
	equal(t, "forwards", c.call(t, "network_info", nil).Forwards, []struct{ Port int }{{48123}})
	matches(t, c.call(t, "diff", nil).Text, `(?m)^ second\n\+third$`)
	testkit.Check(t, os.WriteFile(formatProject+"/synced/saved", []byte("saved again\n"), 0o644))
	in("default", "cat /workspace/synced/saved", "saved again\n")
	in("destroyed", "cat kept", "kept\n")

	c.call(t, "restore", args{"sandbox": "undone", "snapshot_name": "previous", "workspace": true})
	in("undone", "cat dropped", "dropped\n")
	c.call(t, "restore", args{"sandbox": "restored", "snapshot_name": "saved", "workspace": true})
	in("restored", "cat /workspace/index.html; tool; echo $KEPT", "page\ninstalled\nyes\n")
	matches(t, c.call(t, "diff", args{"sandbox": "restored"}).Text, `(?m)^ second\n\+third$`)
	c.call(t, "create", args{"sandbox": "on-built", "image": "built"})
	in("on-built", "cat /opt/built", "built\n")
	equal(t, "steps that ran and were cached", c.buildSteps(t, args{"name": "built", "containerfile": "FROM host\nRUN echo built >/opt/built\n"}), [2]int{0, 1})
}
