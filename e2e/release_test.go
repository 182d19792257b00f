//go:build slow

package e2e

import (
	"archive/zip"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// typescriptDir has the official clients and the bundle validator.
const typescriptDir = "../testdata/clients"

func releaseShell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir = dir
	return mustRun(t, cmd)
}

// buildReleases clones the working tree from a git URL, installs it in each way under dir, and removes the clone.
func buildReleases(t *testing.T, dir string) {
	testkit.Check(t, testkit.Need("git", "make", "sha256sum"))
	releaseShell(t, "..", `
		unset MAKEFLAGS GOFLAGS CGO_ENABLED
		git="git --git-dir=$1/origin.git -c user.name=test -c user.email=test@example.com"
		git init -q --bare "$1/origin.git"
		$git --work-tree=. add -A
		$git --work-tree=. commit -qm 'The working tree'
		git clone -q "file://$1/origin.git" "$1/clone"
		cd "$1/clone"
		GOBIN="$1/go" go install
		make install PREFIX="$1/a prefix"
		make dist DIST="$1/dist"
		test -z "$(git status --porcelain)"
		cd "$1/dist"
		rm -rf ../clone
		sha256sum --strict -c SHA256SUMS
		mkdir ../archive
		tar -C ../archive -xzf sandbox-mcp-*.tar.gz`, dir)
}

func TestSlowEveryWayToInstall(t *testing.T) {
	dir := t.TempDir()
	buildReleases(t, dir)
	home := newHome(t, testkit.Options{Config: vm.settings(t, busyboxImage)})
	// No Go on the PATH and none of its settings, as under a client. Its build cache only saves time.
	home = home.With("PATH=/usr/bin:/bin", "GOPROXY=off", "GOCACHE="+strings.TrimSpace(releaseShell(t, ".", "go env GOCACHE")))
	testkit.Check(t, home.Warm())

	works := func(t *testing.T, program string, arguments ...string) {
		server := exec.Command(program, arguments...)
		server.Dir, server.Env = home.Project, home.With("SANDBOX_MCP_REPLY_WITHIN=10m").Command().Env
		connection, err := testkit.Connect(server)
		testkit.Check(t, err)
		c := &client{connection, home}
		for name, driver := range map[string]string{"boxed": "container", "default": "qemu"} {
			equal(t, "driver", c.call(t, "create", args{"sandbox": name}).Driver, driver)
			ran(t, c.execIn(t, name, "hostname"), 0, name+"\n")
			c.call(t, "destroy", args{"sandbox": name, "wipe_workspace": true})
		}
		testkit.Check(t, c.Close())
	}
	t.Run("go install", func(t *testing.T) { works(t, filepath.Join(dir, "go", "sandbox-mcp")) })
	t.Run("make install", func(t *testing.T) { works(t, filepath.Join(dir, "a prefix", "bin", "sandbox-mcp")) })
	t.Run("archive", func(t *testing.T) { works(t, filepath.Join(dir, "archive", "sandbox-mcp")) })
	t.Run("bundle", func(t *testing.T) {
		bundles, _ := filepath.Glob(filepath.Join(dir, "dist", "*.mcpb"))
		equal(t, "bundles", len(bundles), 1)
		matches(t, readText(t, filepath.Join(dir, "dist", "SHA256SUMS")), `\.mcpb\n`, `\.tar\.gz\n`)
		command := unpackBundle(t, bundles[0], filepath.Join(dir, "Claude Extensions"))
		works(t, command[0], command[1:]...)
	})
}

// unpackBundle drops the files' modes as Claude Desktop has, validates the result, and returns its command.
func unpackBundle(t *testing.T, bundle, dir string) []string {
	archive, err := zip.OpenReader(bundle)
	testkit.Check(t, err)
	defer archive.Close()
	for _, file := range archive.File {
		content, err := fs.ReadFile(archive, file.Name)
		testkit.Check(t, err)
		writeText(t, filepath.Join(dir, file.Name), string(content))
	}
	modules, err := testkit.NodeModules(typescriptDir)
	testkit.Check(t, err)
	matches(t, releaseShell(t, dir, `"$1" validate manifest.json; "$1" info "$2"`, filepath.Join(modules, ".bin", "mcpb"), bundle), "validation passes")

	var manifest struct {
		Server struct {
			Launch struct {
				Command string
				Args    []string
			} `json:"mcp_config"`
		}
	}
	text, err := os.ReadFile(filepath.Join(dir, "manifest.json"))
	testkit.Check(t, err)
	testkit.Check(t, json.Unmarshal([]byte(strings.ReplaceAll(string(text), "${__dirname}", dir)), &manifest))
	return append([]string{manifest.Server.Launch.Command}, manifest.Server.Launch.Args...)
}

func TestSlowShellInAVM(t *testing.T) { terminalShell(t, vm) }
