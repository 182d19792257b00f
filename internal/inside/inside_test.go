package inside

import "testing"

func TestFolder(t *testing.T) {
	for _, c := range []struct {
		path, dir string
		want      bool
	}{
		{"/a", "/a", true}, {"/a/b", "/a", true}, {"/", "/", true}, {"/a", "/", true}, {"a/b", "a", true},
		{"/ab", "/a", false}, {"/a", "/a/b", false}, {"a", "/", false}, {"/a", "", false}, {"", "", false},
	} {
		if got := Folder(c.path, c.dir); got != c.want {
			t.Errorf("Folder(%q, %q) = %v", c.path, c.dir, got)
		}
	}
}
