package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"sandbox-mcp/internal/testkit"
)

// privateRegistry returns a registry for one test, and the reference of BusyBox in it.
func privateRegistry(t *testing.T, user, password string) (*testkit.Registry, string) {
	t.Helper()
	r := testkit.NewRegistry(user, password)
	t.Cleanup(r.Close)
	image, err := testkit.BusyboxImage(v1.Config{})
	testkit.Check(t, err)
	reference, err := r.Push("busybox", image)
	testkit.Check(t, err)
	return r, reference
}

// homeAllowing returns a home with no images whose tools may pull from one registry.
func homeAllowing(t *testing.T, registry string) *testkit.Home {
	t.Helper()
	return newHome(t, testkit.Options{Config: testkit.Settings("container", "host") + allowing(registry)})
}

func (c *client) hasImage(t *testing.T, reference string) bool {
	t.Helper()
	for _, image := range c.call(t, "images", nil).Images {
		if image.Name == reference && image.Size > 0 {
			return true
		}
	}
	return false
}

func TestPullUsesDockerLogins(t *testing.T) {
	r, image := privateRegistry(t, "me", "secret")
	c := connect(t, homeAllowing(t, r.Host))
	create := args{"sandbox": "default", "image": image}
	c.refuses(t, "create", create, r.Host, "(?i)log ?in")

	docker := filepath.Join(c.home.UserHome, ".docker")
	logins := fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, r.Host, base64.StdEncoding.EncodeToString([]byte("me:secret")))
	testkit.Check(t, os.Mkdir(docker, 0o700))
	testkit.Check(t, os.WriteFile(filepath.Join(docker, "config.json"), logins, 0o600))
	c.call(t, "create", create)
	equal(t, "shell", c.sh(t, "readlink /bin/sh"), "busybox")
	equal(t, "listed", c.hasImage(t, image), true)
}

// Package image tests a whole pull through a proxy.
func TestPullUsesTheProxy(t *testing.T) {
	r, _ := privateRegistry(t, "", "")
	home := homeAllowing(t, "registry.test").With("HTTP_PROXY=http://"+r.Host, "HTTPS_PROXY=http://"+r.Host, "NO_PROXY=", "https_proxy=", "no_proxy=")
	connect(t, home).refuses(t, "create", args{"sandbox": "default", "image": "registry.test/busybox"}, "registry.test", "HTTPS_PROXY")
	equal(t, "the proxy was used", r.Proxied.Load() > 0, true)
}

func TestToolsPullOnlyFromListedRegistries(t *testing.T) {
	_, image := privateRegistry(t, "", "")
	c := connect(t, homeAllowing(t, registry.Host))
	create := args{"sandbox": "default", "image": image}
	c.refuses(t, "create", create, "image_registries")

	_, err := c.home.Run("image", "pull", image)
	testkit.Check(t, err)
	c.call(t, "create", create)
}

func TestPullThatStalls(t *testing.T) {
	r, image := privateRegistry(t, "", "")
	home := homeAllowing(t, r.Host)
	patient, hasty := connect(t, home), connect(t, home.With("SANDBOX_MCP_REPLY_WITHIN=1s"))
	create := args{"sandbox": "default", "image": image}
	abandoned := func() {
		t.Helper()
		eventually(t, "the download to be dropped", func() bool { return r.Stalled.Load() == 0 })
		equal(t, "listed", patient.hasImage(t, image), false)
	}
	resume := r.Stall()

	cancel := patient.beginCancellable(t, "create", create)
	eventually(t, "progress of a download", func() bool { return patient.Progress.Load() > 0 && r.Stalled.Load() > 0 })
	cancel()
	abandoned()

	job := hasty.call(t, "create", create).Job
	equal(t, "running", hasty.call(t, "logs", args{"name": job}).Running, true)
	hasty.call(t, "kill", args{"name": job})
	abandoned()

	job = hasty.call(t, "create", create).Job
	resume()
	equal(t, "exit code", hasty.awaitJob(t, job).Exit(), 0)
	equal(t, "shell", patient.sh(t, "readlink /bin/sh"), "busybox")
}
