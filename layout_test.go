package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "sandbox-mcp"

// source is a package's files for every platform, without its tests.
type source struct {
	imports    []string
	documented bool
}

func readSources(t *testing.T) map[string]source {
	sources := map[string]source{}
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && (entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly|parser.ParseComments)
		if err != nil {
			return err
		}
		name := filepath.Join(module, filepath.Dir(path))
		s := sources[name]
		doc := file.Doc.Text()
		s.documented = s.documented || strings.HasPrefix(doc, "Package "+file.Name.Name+" ") || file.Name.Name == "main" && doc != ""
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // it has been parsed
			s.imports = append(s.imports, imported)
		}
		sources[name] = s
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return sources
}

// trees is packages, each with those below it.
type trees []string

func ours(dirs ...string) (ts trees) {
	for _, dir := range dirs {
		ts = append(ts, module+"/"+dir)
	}
	return ts
}

func (ts trees) has(name string) bool {
	return slices.ContainsFunc(ts, func(tree string) bool { return strings.HasPrefix(name+"/", tree+"/") })
}

// reserved is the imports that only some packages may have.
var reserved = []struct {
	imports, by trees
	because     string
}{
	{ours("tools"), ours("tools", "internal/cli"), "tools stand on sandbox and the rest, never the other way"},
	{ours("sandbox"), ours("sandbox", "tools", "internal/cli"), "sandbox stands on the rest, never the other way"},
	{ours("guestagent"), ours("guestagent", "vm/process"), "the agent is a program of its own, which only the process driver runs from the host's binary"},
	{ours("vm/qemu", "vm/docker", "vm/container"), ours("vm"), "everything above the byte stream is written once, for every driver"},
	{ours("internal/testkit"), ours("bench", "e2e", "vm/vmtest"), "the product does not carry its test kit"},
	{trees{"github.com/modelcontextprotocol"}, ours("tools", "internal/cli", "internal/testkit", "bench"), "only the tools, the command line and test clients know MCP"},
	{trees{"go.etcd.io/bbolt"}, ours("state"), "state holds the lock and checks the format for every transaction"},
}

var (
	inAgent = ours("guestagent", "shell", "internal/wire", "internal/tree", "internal/clip", "internal/notes", "internal/sched", "internal/inside", "internal/accept")
	// agentLibraries is all that the agent may import from other modules.
	agentLibraries = trees{
		"golang.org/x/sys", "github.com/creack/pty", "github.com/hashicorp/yamux", "github.com/mdlayher/vsock",
		"golang.org/x/net/dns/dnsmessage", "github.com/google/nftables", "github.com/mdlayher/netlink",
	}
)

func TestImportsPointOneWay(t *testing.T) {
	for name, s := range readSources(t) {
		for _, imported := range s.imports {
			for _, rule := range reserved {
				if rule.imports.has(imported) && !rule.by.has(name) {
					t.Errorf("%s imports %s, but %s", name, imported, rule.because)
				}
			}
			first, _, _ := strings.Cut(imported, "/")
			standard := first != module && !strings.Contains(first, ".")
			if inAgent.has(name) && !standard && !inAgent.has(imported) && !agentLibraries.has(imported) {
				t.Errorf("%s imports %s, but the agent has nothing of the host's, and every sandbox pays for its size", name, imported)
			}
		}
	}
}

func TestEveryPackageSaysWhatItIsFor(t *testing.T) {
	for name, s := range readSources(t) {
		if !s.documented {
			t.Errorf("%s has no package comment", name)
		}
	}
}
