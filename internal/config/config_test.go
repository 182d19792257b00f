package config

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
)

// newHome gives the test an empty home directory and none of the caller's settings.
func newHome(t *testing.T) string {
	t.Helper()
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "SANDBOX_MCP_") || name == "CLAUDE_PROJECT_DIR" {
			t.Setenv(name, "")
		}
	}
	home, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	t.Setenv("HOME", home)
	return home
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func parse(t *testing.T, args ...string) *pflag.FlagSet {
	t.Helper()
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	AddFlags(flags)
	must(t, flags.Parse(args))
	return flags
}

// load reads content as the default settings file.
func load(t *testing.T, content string, args ...string) (*Config, error) {
	t.Helper()
	dir := filepath.Join(os.Getenv("HOME"), ".config/sandbox-mcp")
	must(t, os.MkdirAll(dir, 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "config.toml"), []byte(content), 0o600))
	return Load(parse(t, args...))
}

func TestDefaults(t *testing.T) {
	home := newHome(t)
	t.Setenv("XDG_STATE_HOME", "/elsewhere")
	got, err := Load(parse(t))
	must(t, err)
	want := &Config{
		Shape: Shape{Isolation: Auto, CPUs: 4, Memory: 2 << 30, Disk: 20 << 30},
		Pool:  1, IdleTTL: 30 * time.Minute, ReplyWithin: 50 * time.Second, MaxOutput: 30000, MaxProcesses: 4096,
		Toolsets:        []string{"core"},
		ImageRegistries: []string{"docker.io", "ghcr.io", "quay.io", "mcr.microsoft.com"},
		Profiles:        map[string]Shape{},
		Network:         Network{Allow: []string{"@packages"}},
		Networks:        map[string]Network{},
		Limit:           HostLimit{Sandboxes: 256, Runs: 8},
		Paths:           Paths{home + "/.config/sandbox-mcp/config.toml", home + "/.local/state/sandbox-mcp", home + "/.cache/sandbox-mcp"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestFlagOverVariableOverFile(t *testing.T) {
	newHome(t)
	t.Setenv("SANDBOX_MCP_POOL", "3")
	t.Setenv("SANDBOX_MCP_IDLE_TTL", "2m")
	c, err := load(t, "pool = 2\nidle_ttl = 60\nreply_within = 1.5\nmax_output = 10_000\ndisabled_tools = ['bg']",
		"--idle_ttl=180", "--disabled-tools=kill, send", "--disabled_tools=logs", "--image-registries=", "--virtualization")
	must(t, err)
	if c.MaxOutput != 10000 || c.ReplyWithin != 1500*time.Millisecond || c.Pool != 3 || c.IdleTTL != 3*time.Minute ||
		strings.Join(c.DisabledTools, " ") != "kill send logs" || len(c.ImageRegistries) != 0 || !c.Virtualization {
		t.Errorf("got %+v", c)
	}
}

func TestFlagsReachSubcommands(t *testing.T) {
	newHome(t)
	var c *Config
	root := &cobra.Command{}
	AddFlags(root.PersistentFlags())
	root.AddCommand(&cobra.Command{Use: "ls", RunE: func(cmd *cobra.Command, _ []string) (err error) {
		c, err = Load(cmd.Flags())
		return err
	}})
	root.SetArgs([]string{"--max-output", "500", "ls", "--max_processes", "99"})
	must(t, root.Execute())
	if c.MaxOutput != 500 || c.MaxProcesses != 99 {
		t.Errorf("got %+v", c)
	}
}

func TestProfiles(t *testing.T) {
	newHome(t)
	want := Shape{Isolation: VM, Image: "debian", CPUs: runtime.NumCPU(), Memory: 8 << 30, Disk: 1 << 30}
	for _, profile := range []string{
		"[profiles.ml]\ncpus = 9999\nmemory = '8g'",
		"[profiles]\nml = {cpus = 9999, memory = '8GiB'}",
		"profiles.ml.cpus = 9999\nprofiles.'ml'.memory = '8192 MB'",
	} {
		c, err := load(t, "image = 'debian'\ncpus = 1\ndisk = '1G'\n"+profile, "--isolation=vm", "--memory=1G")
		must(t, err)
		if got := c.ShapeFor("ml"); got != want {
			t.Errorf("%q: got %+v, want %+v", profile, got, want)
		}
		if got := c.ShapeFor("other"); got != c.Shape || got.Memory != 1<<30 {
			t.Errorf("%q: a name with no profile got %+v", profile, got)
		}
	}
}

func TestNetworkOfProfiles(t *testing.T) {
	newHome(t)
	c, err := load(t, `
[profiles.offline.network]
allow = []
[profiles.db]
network = {host_ports = [5432]}
[network]
allow = ["@Code", "Example.COM.:443"]
deny = ["10.1.2.3/8"]
host_ports = [80]`)
	must(t, err)
	allow, deny := []string{"@code", "example.com:443"}, []string{"10.0.0.0/8"}
	for name, want := range map[string]Network{
		"other":   {allow, deny, []int{80}},
		"offline": {nil, deny, []int{80}},
		"db":      {allow, deny, []int{5432}},
	} {
		if diff := cmp.Diff(want, c.NetworkFor(name)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestBadFile(t *testing.T) {
	newHome(t)
	for content, want := range map[string]string{
		"\nmemroy = '1G'":                      "config.toml:2: memroy: unknown key; the keys here are isolation,",
		"\n\n[internet]":                       ":3: internet: unknown key",
		"[network]\nalow = []":                 ":2: network.alow: unknown key; the keys here are allow, deny, host_ports",
		"network.allow = ['http://a.test/x']":  `:1: network.allow: a URL is not a network rule; write only its host, such as "a.test"`,
		"[profiles.a.network]\ndeny = ['a b']": `:2: profiles.a.network.deny: "a b" is not a network rule`,
		"profiles.a.network = false":           "this is a table",
		"network.host_ports = [70000]":         "use 1 to 65535",
		"network.host_ports = 80":              "write it like [5432, 8080]",
		"[host]\npool = 1":                     ":2: host.pool: unknown key",
		"[profiles.a]\npool = 1":               ":2: profiles.a.pool: unknown key",
		"[profiles.a]\n\nmemory = 512":         ":3: profiles.a.memory: 512B of memory is too little; use at least 128M",
		"[profiles]\ncpus = 1":                 ":2: profiles.cpus: put the keys of a profile under [profiles.NAME]",
		"[[profiles]]":                         ":1: profiles: write a table's name in single",
		"host = 1":                             ":1: host: this is a table",
		"[cpus]":                               ":1: cpus: takes a single value",
		"cpus = []":                            ":1: cpus: takes a single value",
		"cpus.most = 1":                        ":1: cpus.most: unknown key",
		"cpus = 0":                             "use at least 1",
		"cpus = 1.5":                           "not a whole number",
		"pool = 1000":                          "use at most 64",
		"pool = 1\npool = 2":                   "config.toml:2: ",
		"\nmemory = 2G":                        "config.toml:2: ",
		"image = 'open":                        "config.toml:1: ",
		"image = 3.13":                         "put the value in quotes",
		"disk = '2T'":                          "use 256M to 1T",
		"disk = '255M'":                        "use 256M to 1T",
		"idle_ttl = 0":                         "not a duration above zero",
		"idle_ttl = 'soon'":                    "not a duration above zero",
		"isolation = 'chroot'":                 "not an isolation; use auto, vm, container",
		"toolsets = ['mail']":                  `"mail" is not a toolset`,
		"toolsets = 'core'":                    "takes a list",
		"toolsets = [1]":                       "only text in quotes",
		"virtualization = 'maybe'":             "neither true nor false",
		"image_registries = ['a.io/b']":        "write only its host",
		"host.toolchains = ['']":               "empty path",
		"#" + strings.Repeat("x", 1<<20):       "too large for a settings file",
	} {
		_, err := load(t, content)
		wantError(t, err, want)
	}
}

func TestBadFlagOrVariable(t *testing.T) {
	home := newHome(t)
	_, err := Load(parse(t, "--max_output=lots"))
	wantError(t, err, `--max-output: "lots" is not a whole number`)
	_, err = Load(parse(t, "--config=~/absent.toml"))
	wantError(t, err, home+"/absent.toml: no such file")
	t.Setenv("SANDBOX_MCP_MEMORY", "big")
	_, err = Load(parse(t))
	wantError(t, err, `SANDBOX_MCP_MEMORY: "big" is not a size`)
}

func TestFilesSavedOnWindows(t *testing.T) {
	newHome(t)
	const content = "# café\r\nimage = 'debian'\r\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(content)
	must(t, err)
	for _, saved := range []string{content, "\ufeff" + content, utf16} {
		c, err := load(t, saved)
		must(t, err)
		if c.Image != "debian" {
			t.Errorf("%q: image is %q", saved, c.Image)
		}
	}
}

func TestPaths(t *testing.T) {
	home := newHome(t)
	c, err := load(t, "kernel = 'linux.deb'\n[host]\ntoolchains = ['~/.nvm', '/opt/my tools/']")
	must(t, err)
	want := []string{home + "/.config/sandbox-mcp/linux.deb", home + "/.nvm", "/opt/my tools"}
	if diff := cmp.Diff(want, append([]string{c.Kernel}, c.Host.Toolchains...)); diff != "" {
		t.Error(diff)
	}

	t.Chdir(home)
	t.Setenv("SANDBOX_MCP_HOME", "box")
	c, err = Load(parse(t))
	must(t, err)
	if want := (Paths{home + "/box/config.toml", home + "/box/state", home + "/box/cache"}); c.Paths != want {
		t.Errorf("got %+v, want %+v", c.Paths, want)
	}
	t.Setenv("SANDBOX_MCP_CACHE", "~/downloads")
	c, err = Load(parse(t))
	must(t, err)
	if c.Paths.Cache != home+"/downloads" || c.Paths.State != home+"/box/state" {
		t.Errorf("got %+v", c.Paths)
	}
}

func TestProject(t *testing.T) {
	home := newHome(t)
	must(t, os.Mkdir(home+"/app", 0o700))
	must(t, os.Symlink("app", home+"/link"))
	must(t, os.WriteFile(home+"/file", nil, 0o600))
	t.Chdir(home + "/link")
	for dir, want := range map[string]string{"": "/app", "~/link": "/app", "/": "/sandbox-mcp", home: "/sandbox-mcp"} {
		if got, err := Project(dir); err != nil || got != home+want {
			t.Errorf("Project(%q) = %q, %v; want %q", dir, got, err, home+want)
		}
	}
	_, err := Project("absent")
	wantError(t, err, "absent does not exist")
	_, err = Project("~/file")
	wantError(t, err, "is a file")

	t.Setenv("CLAUDE_PROJECT_DIR", "/a")
	if variable, flag := ExplicitProject(parse(t)), ExplicitProject(parse(t, "--project=/b")); variable != "/a" || flag != "/b" {
		t.Errorf("got %q from the variable and %q from the flag", variable, flag)
	}
}

func TestSize(t *testing.T) {
	for text, want := range map[string]string{"512MiB": "512M", " 2g ": "2G", "1.5 GB": "1536M", "1t": "1T", "1536": "1.5K", "0": "0B"} {
		if got, err := ParseSize(text); err != nil || got.String() != want {
			t.Errorf("ParseSize(%q) = %v, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", "G", "-1G", "2 gigs", "1,5G", "1e30G"} {
		_, err := ParseSize(text)
		wantError(t, err, "is not a size")
	}
}

func TestOnlyContainerIsWeakerThanVM(t *testing.T) {
	all := []Isolation{Auto, VM, Container}
	var weaker []Isolation
	for _, a := range all {
		for _, b := range all {
			if a.WeakerThan(b) {
				weaker = append(weaker, a, b)
			}
		}
	}
	if diff := cmp.Diff([]Isolation{Container, VM}, weaker); diff != "" {
		t.Error(diff)
	}
}
