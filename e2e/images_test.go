package e2e

import (
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"sandbox-mcp/internal/testkit"
)

type layer = []testkit.Entry

// onImage runs test on each driver, with and without root, with a default sandbox made from an image.
func onImage(t *testing.T, name string, build func() (v1.Image, error), test func(*testing.T, *client)) {
	image, err := served(name, build)()
	testkit.Check(t, err)
	on(t, []*tier{host, ordinary, vm}, func(t *testing.T, tier *tier) {
		c := connect(t, tier.project(t))
		c.call(t, "create", args{"sandbox": "default", "image": image})
		test(t, c)
	})
}

func TestImageConfiguration(t *testing.T) {
	onImage(t, "configured", func() (v1.Image, error) {
		return testkit.BusyboxImage(v1.Config{User: "app", Env: []string{"PATH=/opt/bin:/bin", "GREETING=a b=c"}}, layer{
			{Name: "etc/profile", Content: "PATH=/bin GREETING=reset"},
			{Name: "opt/bin/report", Content: "#!/bin/sh\necho \"$(id -un) $GREETING $PATH\"", Mode: 0o755},
		})
	}, func(t *testing.T, c *client) {
		const want = "app a b=c /opt/bin:/bin"
		equal(t, "command", c.sh(t, "report"), want)
		c.exec(t, "exit")
		equal(t, "command in a new shell", c.sh(t, "report"), want)
		matches(t, c.awaitJob(t, c.call(t, "bg", args{"command": "report"}).Name).Output, want)

		ran(t, c.call(t, "exec", args{"command": "id -u", "user": "root"}), 0, "0\n")
		matches(t, c.awaitJob(t, c.call(t, "bg", args{"command": "id -u", "user": "root"}).Name).Output, `^0\s*$`)

		c.call(t, "write_file", args{"path": "new/file", "content": ""})
		equal(t, "owners of new files", c.sh(t, "touch made && stat -c %U new new/file made"), "app\napp\napp")

		// Where owners are flattened every user owns the folder, so not even its owner may enter.
		ran(t, c.call(t, "exec", args{"command": "mkdir -m 000 /closed", "user": "root"}), 0, "")
		r, err := c.try(t.Context(), "exec", args{"command": "touch /tmp/ran", "workdir": "/closed"})
		testkit.Check(t, err)
		matches(t, r.Text, "/closed")
		c.fails(t, "test -e /tmp/ran")
	})
}

func TestImageWithoutAShell(t *testing.T) {
	onImage(t, "shell-less", func() (v1.Image, error) {
		return testkit.Image(v1.Config{}, layer{{Name: "data", Content: "from the image"}})
	}, func(t *testing.T, c *client) {
		c.refuses(t, "exec", args{"command": "true"}, "(?i)shell")
		c.call(t, "write_file", args{"path": "file", "content": "written"})
		equal(t, "written file", c.read(t, "file"), "written")
		equal(t, "the image's file", c.read(t, "/data"), "from the image")
	})
}

func TestImageLayers(t *testing.T) {
	repeated := layer{{Name: "t/repeated", Content: "again"}}
	onImage(t, "layered", func() (v1.Image, error) {
		return testkit.BusyboxImage(v1.Config{},
			layer{
				{Name: "t/deleted"}, {Name: "t/tree/deep/file"}, {Name: "t/opaque/old"}, {Name: "t/merged/old"},
				{Name: "t/was-folder/file"}, {Name: "t/was-file"},
				{Name: "t/linked", Content: "shared"}, {Name: "t/link", Hardlink: "t/linked"},
				{Name: "t/split", Content: "old"}, {Name: "t/split-link", Hardlink: "t/split"},
				{Name: "t/setuid", Mode: 0o4755},
			},
			repeated,
			layer{},
			layer{
				{Name: "t/.wh.deleted"}, {Name: "t/.wh.tree"}, {Name: "t/.wh.repeated"},
				// An opaque marker hides lower layers only, wherever in its own it comes.
				{Name: "t/opaque/before"}, {Name: "t/opaque/.wh..wh..opq"}, {Name: "t/opaque/after"},
				{Name: "t/merged/new"}, {Name: "t/was-folder", Content: "file"}, {Name: "t/was-file/"},
				{Name: "t/split", Content: "new"},
			},
			repeated,
		)
	}, func(t *testing.T, c *client) {
		c.sh(t, "cd /t")
		for command, want := range map[string]string{
			"echo $(ls -A)":               "link linked merged opaque repeated setuid split split-link was-file was-folder",
			"echo $(ls -A opaque)":        "after before",
			"echo $(ls -A merged)":        "new old",
			"stat -c %F was-*":            "directory\nregular file",
			"test link -ef linked":        "",
			"cat link split split-link":   "sharednewold",
			"stat -c %a setuid; cat rep*": "4755\nagain",
		} {
			equal(t, command, c.sh(t, command), want)
		}
	})
}
