package e2e

import (
	"archive/zip"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func (c *client) install(t *testing.T, manager string, packages any) *testkit.Result {
	t.Helper()
	r, err := testkit.Succeeded(c.Call(t.Context(), "install", args{"manager": manager, "packages": packages}))
	testkit.Check(t, err)
	return r
}

// This fetches from the machine's own registries, with the default network settings.
func TestInstall(t *testing.T) {
	on(t, []*tier{host, ordinary, debian}, func(t *testing.T, tier *tier) {
		c := patient(t, tier.project(t))
		t.Run("apt", func(t *testing.T) { installDebianPackage(t, c) })
		if tier == debian {
			t.Run("mistakes", func(t *testing.T) { installMistakes(t, c) })
		} else {
			t.Run("npm", func(t *testing.T) { installNodePackage(t, c) })
		}
	})
}

func installDebianPackage(t *testing.T, c *client) {
	c.needs(t, "apt-get")
	c.fails(t, "command -v hello")
	if r := c.install(t, "", []string{"hello"}); r.Exit() != 0 {
		t.Fatal(r)
	}
	equal(t, "output", c.sh(t, "hello"), "Hello, world!")
	matches(t, c.cli(t, "audit"), "install.*hello")

	c.call(t, "reset", nil)
	c.fails(t, "command -v hello")
	c.sh(t, "ls /var/cache/apt/archives/hello_*.deb")
}

func installNodePackage(t *testing.T, c *client) {
	const use = `cd /tmp && node -p 'require("is-number")(7)'`
	c.needs(t, "npm")
	if r := c.install(t, "npm", "is-number@7.0.0 is-odd"); r.Exit() != 0 {
		t.Fatal(r)
	}
	equal(t, "output", c.sh(t, use), "true")

	c.call(t, "reset", nil)
	c.fails(t, "npm ls --global is-odd")
	c.sh(t, "cd /tmp && npm install --offline is-number@7.0.0")
}

func installMistakes(t *testing.T, c *client) {
	for _, name := range []string{"--version", "-oDebug::NoLocking=1", "hello;>/tmp/ran", "$(>/tmp/ran)", "`>/tmp/ran`"} {
		c.refuses(t, "install", args{"packages": []string{name}}, "(?i)name|package")
	}
	c.fails(t, "test -e /tmp/ran")
	c.refuses(t, "install", args{"packages": "hello", "manager": "unheard-of"}, "pip")

	r := c.install(t, "", "pandas")
	equal(t, "pandas failed", r.Exit() > 0, true)
	noted(t, r, "pip")
}

// pythonIndex serves one package, whose module tiny prints its name.
func pythonIndex(w http.ResponseWriter, r *http.Request) {
	if !strings.HasSuffix(r.URL.Path, ".whl") {
		fmt.Fprint(w, `<!DOCTYPE html><a href="tiny-1-py3-none-any.whl">tiny</a>`)
		return
	}
	wheel := zip.NewWriter(w)
	defer wheel.Close()
	for name, content := range map[string]string{
		"tiny.py":                   "print('tiny')",
		"tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
		"tiny-1.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
		"tiny-1.dist-info/RECORD":   "",
	} {
		if file, err := wheel.Create(name); err == nil {
			fmt.Fprint(file, content)
		}
	}
}

func TestInstallWithPip(t *testing.T) {
	const index = "PIP_INDEX_URL=https://mirror.test/simple"
	c := connect(t, newWorld(t).project(t, ordinary, "").With(index))
	c.needs(t, "pip3")
	c.sh(t, "export "+index)
	if r := c.install(t, "pip", "tiny>=1"); r.Exit() != 0 {
		t.Fatal(r)
	}
	ran(t, c.call(t, "python", args{"code": "import tiny"}), 0, "tiny\n")
}
