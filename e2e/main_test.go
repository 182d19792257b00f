// Package e2e tests the built program from outside, as MCP clients and people
// use it. Sandboxes are real. Run `make build` first.
//
// A tier is an installation that many tests share, because unpacking an image
// is slow. Each test opens a project and a server of its own in it, and ends by
// stopping all the tier's sandboxes, so tests on tiers never run in parallel.
package e2e

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"sandbox-mcp/internal/testkit"
)

// registry is the only one that the tiers may pull from.
var registry *testkit.Registry

var (
	debianImage  = served("debian", testkit.DebianImage)
	busyboxImage = served("busybox", func() (v1.Image, error) { return testkit.BusyboxImage(v1.Config{}) })
)

func hostImage() (string, error) { return "host", nil }

// served returns a function that pushes an image once and returns its reference.
func served(repository string, build func() (v1.Image, error)) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		image, err := build()
		if err != nil {
			return "", err
		}
		return registry.Push(repository, image)
	})
}

type tier struct {
	name, isolation, driver string
	image                   func() (string, error)
	ordinary                bool

	once sync.Once
	home *testkit.Home
	err  error
}

var (
	vm       = &tier{name: "vm", isolation: "vm", driver: "qemu", image: debianImage}
	host     = &tier{name: "host", isolation: "container", driver: "container", image: hostImage}
	ordinary = &tier{name: "ordinary", isolation: "container", driver: "container", image: hostImage, ordinary: true}
	debian   = &tier{name: "debian", isolation: "container", driver: "container", image: debianImage}
	busybox  = &tier{name: "busybox", isolation: "container", driver: "container", image: busyboxImage}

	drivers  = []*tier{host, vm}
	allTiers = []*tier{host, ordinary, debian, busybox, vm}
)

const profiles = `
[profiles.small]
cpus = 1
memory = "256M"

[profiles.boxed]
isolation = "container"
image = "host"
`

// settings returns a settings file for the tier's isolation and the given image.
func (tier *tier) settings(t *testing.T, image func() (string, error)) string {
	t.Helper()
	if tier.isolation == "vm" {
		testkit.Check(t, testkit.NeedVM())
	}
	reference, err := image()
	testkit.Check(t, err)
	return testkit.Settings(tier.isolation, reference) + allowing(registry.Host) + profiles
}

func allowing(registry string) string { return fmt.Sprintf("image_registries = [%q]\n", registry) }

// project returns a new project in the tier's home, whose image is ready to boot.
func (tier *tier) project(t *testing.T) *testkit.Home {
	t.Helper()
	options := testkit.Options{Config: tier.settings(t, tier.image), Ordinary: tier.ordinary}
	tier.once.Do(func() {
		if tier.home, tier.err = testkit.NewHome(options); tier.err == nil {
			tier.err = tier.home.Warm()
		}
	})
	testkit.Check(t, tier.err)
	home, err := tier.home.NewProject()
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, home.Stop()) })
	return home
}

// newHome returns a home for one test.
func newHome(t *testing.T, options testkit.Options) *testkit.Home {
	t.Helper()
	home, err := testkit.NewHome(options)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, home.Close()) })
	return home
}

// on runs test for each tier.
func on(t *testing.T, tiers []*tier, test func(*testing.T, *tier)) {
	for _, tier := range tiers {
		t.Run(tier.name, func(t *testing.T) { test(t, tier) })
	}
}

// steps are subtests that share a sandbox. Each also passes alone.
type steps []struct {
	name string
	test func(*testing.T, *client)
}

// run runs the steps on each tier, with a default sandbox that has started.
func (steps steps) run(t *testing.T, tiers ...*tier) {
	on(t, tiers, func(t *testing.T, tier *tier) {
		c := connect(t, tier.project(t))
		c.sh(t, "true")
		for _, step := range steps {
			t.Run(step.name, func(t *testing.T) {
				c.sh(t, "cd /workspace")
				step.test(t, c)
			})
		}
	})
}

func TestMain(m *testing.M) {
	registry = testkit.NewRegistry("", "")
	code := m.Run()
	registry.Close()
	var err error
	for _, tier := range allTiers {
		if tier.home != nil {
			err = errors.Join(err, tier.home.Close())
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "teardown:", err)
		code = 1
	}
	os.Exit(code)
}
