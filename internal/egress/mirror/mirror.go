// Package mirror finds the package mirrors that the host's own settings name.
// Start from Find. It runs no program, and reads nothing from the working
// directory, which a model may be able to write.
package mirror

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sandbox-mcp/internal/egress/rule"
)

// The variables that point a tool at its main registry.
const (
	Pip    = "PIP_INDEX_URL"
	NPM    = "NPM_CONFIG_REGISTRY"
	Go     = "GOPROXY"
	Rustup = "RUSTUP_DIST_SERVER"
)

// Mirror is one HTTP or HTTPS URL in the host's settings.
type Mirror struct {
	URL      string // without credentials or a query
	Host     rule.Host
	Port     int
	Variable string // if this is a tool's main registry, the variable that sets it
}

// Find reads the settings of apt, apk, dnf, pip, npm, Go, cargo and rustup.
// What cannot be read names no mirror.
func Find() []Mirror { return find("/") }

func find(root string) []Mirror {
	f := finder{root: root, home: os.Getenv("HOME")}
	f.system()
	f.pip()
	f.npm()
	f.golang()
	f.rust()
	return f.found
}

type finder struct {
	root, home string
	found      []Mirror
}

// add takes each URL in text.
func (f *finder) add(variable, text string) {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(" \t\r\n,|\"'", r) }) {
		u, err := url.Parse(strings.TrimPrefix(strings.TrimPrefix(word, "sparse+"), "mirror+"))
		if err != nil {
			continue
		}
		host, hostErr := rule.ParseHost(u.Hostname())
		port, portErr := rule.PortOf(u)
		if hostErr == nil && portErr == nil {
			clean := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}
			f.found = append(f.found, Mirror{clean.String(), host, port, variable})
		}
	}
}

// etc returns the text of the files that match patterns under /etc.
func (f *finder) etc(patterns ...string) (texts []string) {
	for _, pattern := range patterns {
		files, _ := filepath.Glob(filepath.Join(f.root, "etc", pattern)) // fails only on a bad pattern
		for _, file := range files {
			texts = append(texts, read(file))
		}
	}
	return texts
}

// user returns the text of a file in the home directory.
func (f *finder) user(name string) string {
	if !filepath.IsAbs(f.home) {
		return ""
	}
	return read(filepath.Join(f.home, name))
}

// named returns the text of the file that a variable names, or of the file
// called name in the folder that it names.
func (f *finder) named(variable, name string) string {
	file := filepath.Join(getenv(variable), name)
	dir, _ := os.Getwd()
	// The root and the home directory are never a project.
	inProject := dir != f.home && strings.HasPrefix(file, dir+"/")
	if !filepath.IsAbs(file) || inProject {
		return ""
	}
	return read(file)
}

func read(file string) string {
	data, _ := os.ReadFile(file)
	return string(data)
}

// getenv also takes a name in lower case, as npm does.
func getenv(name string) string { return cmp.Or(os.Getenv(name), os.Getenv(strings.ToLower(name))) }

func (f *finder) system() {
	for _, text := range f.etc("apt/sources.list", "apt/sources.list.d/*.list", "apt/mirrors/*", "apt/apt-mirrors.txt", "apk/repositories") {
		for line := range strings.Lines(text) {
			line, _, _ = strings.Cut(line, "#")
			f.add("", line)
		}
	}
	for _, text := range f.etc("apt/sources.list.d/*.sources") {
		for stanza := range strings.SplitSeq(text, "\n\n") {
			if s := parse(stanza); s.last("enabled") != "no" {
				f.add("", s.last("uris"))
			}
		}
	}
	for _, text := range f.etc("yum.repos.d/*.repo", "dnf/dnf.conf") {
		for section := range strings.SplitSeq(text, "\n[") {
			if s := parse(section); !slices.Contains([]string{"0", "false", "no"}, s.last("enabled")) {
				f.add("", s.all("baseurl", "mirrorlist", "metalink"))
			}
		}
	}
}

func (f *finder) pip() {
	s := parse(append(f.etc("xdg/pip/pip.conf", "pip.conf"),
		f.user(".pip/pip.conf"), f.user(".config/pip/pip.conf"), f.user("Library/Application Support/pip/pip.conf"),
		f.named("XDG_CONFIG_HOME", "pip/pip.conf"), f.named("PIP_CONFIG_FILE", ""))...)
	f.add(Pip, cmp.Or(os.Getenv(Pip), s.last("index-url")))
	f.add("", s.all("extra-index-url", "find-links")+" "+os.Getenv("PIP_EXTRA_INDEX_URL")+" "+os.Getenv("PIP_FIND_LINKS"))
}

func (f *finder) npm() {
	s := parse(append(f.etc("npmrc", "../usr/etc/npmrc", "../usr/local/etc/npmrc", "../opt/homebrew/etc/npmrc"),
		f.named("NPM_CONFIG_GLOBALCONFIG", ""), f.user(".npmrc"), f.named("NPM_CONFIG_USERCONFIG", ""))...)
	f.add(NPM, cmp.Or(getenv(NPM), s.last("registry")))
	for _, scoped := range s {
		if strings.HasSuffix(scoped.key, ":registry") {
			f.add("", scoped.value)
		}
	}
}

func (f *finder) golang() {
	s := parse(f.user(".config/go/env"), f.user("Library/Application Support/go/env"), f.named("XDG_CONFIG_HOME", "go/env"), f.named("GOENV", ""))
	f.add(Go, cmp.Or(os.Getenv(Go), s.last("goproxy")))
	f.add("", cmp.Or(os.Getenv("GOSUMDB"), s.last("gosumdb")))
}

func (f *finder) rust() {
	s := parse(f.user(".cargo/config"), f.user(".cargo/config.toml"), f.named("CARGO_HOME", "config"), f.named("CARGO_HOME", "config.toml"))
	f.add("", s.all("registry", "index"))
	for _, pair := range os.Environ() {
		if name, value, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "CARGO_REGISTRIES_") && strings.HasSuffix(name, "_INDEX") {
			f.add("", value)
		}
	}
	f.add(Rustup, os.Getenv(Rustup))
	f.add("", os.Getenv("RUSTUP_UPDATE_ROOT"))
}
