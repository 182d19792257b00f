package confedit

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(path string) (*File, error) {
	return Open(path, map[string]Format{".json": JSON, ".toml": TOML}[filepath.Ext(path)])
}

// edit opens path, changes it, saves it and returns its new text.
func edit(t *testing.T, path string, change func(*File) error) string {
	t.Helper()
	f, err := open(path)
	check(t, err)
	check(t, change(f))
	_, err = f.Save()
	check(t, err)
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func written(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(text), 0o640))
	return path
}

func setBoth(f *File) error {
	return errors.Join(Set(f, "new", "a", "b", "c"), Set(f, []string{"x", "y"}, "a", "b", "d"))
}

func TestOnlyTheValueChanges(t *testing.T) {
	const same = "the text before"
	for _, c := range []struct{ name, before, set, removed string }{
		{"empty.json", "",
			"{\n  \"a\": {\n    \"b\": {\n      \"c\": \"new\",\n      \"d\": [\"x\",\"y\"]\n    }\n  }\n}\n", "{\n  \"a\": {\n  }\n}\n"},
		{"comments.json", "// top\n{\n\t\"a\": {\n\t\t\"z\": 1e400 // why\n\t} /* end */\n}\n",
			"// top\n{\n\t\"a\": {\n\t\t\"z\": 1e400, // why\n\t\t\"b\": {\n\t\t\t\"c\": \"new\",\n\t\t\t\"d\": [\"x\",\"y\"]\n\t\t}\n\t} /* end */\n}\n", same},
		{"windows.json", "\ufeff{\r\n \"a\": {\r\n  \"z\": 1,\r\n },\r\n}",
			"\ufeff{\r\n \"a\": {\r\n  \"z\": 1,\r\n  \"b\": {\r\n   \"c\": \"new\",\r\n   \"d\": [\"x\",\"y\"]\r\n  },\r\n },\r\n}",
			"\ufeff{\r\n \"a\": {\r\n  \"z\": 1,\r\n },\r\n}"},
		{"there.json", `{"a":{"z":1 ,"b":{"c":"old"/*keep*/,"d":[ "x", "y" ]}}}`,
			`{"a":{"z":1 ,"b":{"c":"new"/*keep*/,"d":[ "x", "y" ]}}}`, `{"a":{"z":1 }}`},
		{"empty.toml", "", "[a.b]\nc = \"new\"\nd = [\"x\",\"y\"]\n", ""},
		{"others.toml", "# top\r\n[a.z] # why\r\ns = '''\r\n[a.b]\r\n'''\r\n",
			"# top\r\n[a.z] # why\r\ns = '''\r\n[a.b]\r\n'''\r\n\r\n[a.b]\r\nc = \"new\"\r\nd = [\"x\",\"y\"]\r\n", same},
		{"there.toml", "[ a . \"b\" ]\nc   = 'old' # keep\n[a.b.e]\nf = 1\n# next\n[z]",
			"[ a . \"b\" ]\nc   = \"new\" # keep\nd = [\"x\",\"y\"]\n[a.b.e]\nf = 1\n# next\n[z]", "# next\n[z]"},
		{"dots.toml", "[a]\nb.d = [\n  'y', # keep\n]\nz = 1\n", "[a]\nb.d = [\"x\", \n  'y', # keep\n]\nb.c = \"new\"\nz = 1\n", "[a]\nz = 1\n"},
		{"braces.toml", "[a]\nb = { c = 'old' }\n", "[a]\nb = { d = [\"x\",\"y\"], c = \"new\" }\n", "[a]\n"},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := written(t, c.name, c.before)
			for range 2 {
				if got := edit(t, path, setBoth); got != c.set {
					t.Fatalf("after setting:\n got %q\nwant %q", got, c.set)
				}
			}
			if c.removed == same {
				c.removed = c.before
			}
			if got := edit(t, path, func(f *File) error { return f.Remove("a", "b") }); got != c.removed {
				t.Errorf("after removing:\n got %q\nwant %q", got, c.removed)
			}
			for name, want := range map[string]string{".bak": c.before, ".bak2": c.set} {
				if got, err := os.ReadFile(path + name); err != nil || string(got) != want {
					t.Errorf("the backup %s holds %q (%v), want %q", name, got, err, want)
				}
			}
		})
	}
}

func TestALinkAndAModeStay(t *testing.T) {
	target := written(t, "real.json", "{}")
	link := filepath.Join(t.TempDir(), "link.json")
	check(t, os.Symlink(target, link))
	edit(t, link, setBoth)
	info, err := os.Stat(target)
	check(t, err)
	if to, _ := os.Readlink(link); to != target || info.Mode() != 0o640 || info.Size() < 10 {
		t.Errorf("the link leads to %q, and the file has mode %v and %d bytes", to, info.Mode(), info.Size())
	}
}

func TestFaultsNameTheirCause(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"cut.json", "{\n\"a\": {", "line 2"},
		{"list.json", "[]", "not a JSON object"},
		{"type.json", `{"a": []}`, "a is not an object"},
		{"wide.json", "\xff\xfe{\x00}\x00", "UTF-8"},
		{"cut.toml", "\n[a", "line 2"},
		{"type.toml", "a = 1", "a.b.c"},
		{"array.toml", "[[a]]\nz = 1\n", "a.b.c"},
	} {
		f, err := open(written(t, c.name, c.text))
		if err == nil {
			err = setBoth(f)
		}
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), c.name) {
			t.Errorf("%s: got %v, want the file's name and %q", c.name, err, c.want)
		}
	}
}
