package mirror

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestFind(t *testing.T) {
	root := t.TempDir()
	for name, text := range map[string]string{
		"etc/apt/sources.list":             "# deb http://no.test/ x\ndeb [arch=amd64] http://me:pw@apt.test:3142/debian x main",
		"etc/apt/sources.list.d/a.sources": "Types: deb\nURIs: https://one.test\n https://two.test\n\nEnabled: no\nURIs: http://no.test",
		"etc/apk/repositories":             "@edge https://apk.test/edge",
		"etc/yum.repos.d/a.repo":           "[a]\nbaseurl=https://dnf.test/$basearch?k=v\ngpgkey=https://no.test\n[b]\nenabled=0\nbaseurl=https://no.test",
		"etc/pip.conf":                     "[global]\nindex-url = https://no.test",
		"home/.config/pip/pip.conf":        "[global]\nindex_url: https://pip.test/simple\nproxy = http://no.test\nextra-index-url =\n  https://extra.test",
		"home/.npmrc":                      "registry=https://no.test\n@corp:registry=https://scope.test/\n//no.test/:_authToken=abc",
		"home/.config/go/env":              "GOPROXY=https://go.test|https://go2.test,direct",
		"home/.cargo/config.toml":          "[source.m]\nregistry = \"sparse+https://cargo.test/\" # https://no.test",
		"project/.npmrc":                   "@x:registry=https://no.test",
		"project/pip.conf":                 "extra-index-url = https://no.test",
	} {
		file := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		t.Setenv(name, "")
	}
	t.Chdir(root + "/project")
	t.Setenv("HOME", root+"/home")
	t.Setenv("npm_config_registry", "https://npm.test/")
	t.Setenv("NPM_CONFIG_USERCONFIG", ".npmrc")
	t.Setenv("PIP_CONFIG_FILE", root+"/project/pip.conf")
	t.Setenv(Rustup, "https://rustup.test")

	var got []string
	for _, m := range find(root) {
		got = append(got, strings.TrimSpace(m.Variable+" "+m.URL))
	}
	want := []string{
		"http://apt.test:3142/debian", "https://apk.test/edge", "https://one.test", "https://two.test", "https://dnf.test/$basearch",
		Pip + " https://pip.test/simple", "https://extra.test", NPM + " https://npm.test/", "https://scope.test/",
		Go + " https://go.test", Go + " https://go2.test", "https://cargo.test/", Rustup + " https://rustup.test",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
