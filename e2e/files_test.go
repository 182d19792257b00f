package e2e

import (
	"bytes"
	"encoding/base64"
	"image"
	_ "image/jpeg"
	"image/png"
	"math/rand/v2"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestFiles(t *testing.T) {
	steps{
		{"write and read", filesWriteAndRead},
		{"edit", filesEdit},
		{"overwrite", filesOverwrite},
		{"special files", filesSpecial},
		{"bytes survive an edit", filesKeepBytes},
		{"names keep their bytes", filesKeepNames},
		{"picture", filesPicture},
	}.run(t, host, ordinary, vm)
}

func (c *client) read(t *testing.T, path string) string {
	t.Helper()
	r := c.call(t, "read_file", args{"path": path})
	equal(t, "structured content of read_file", string(r.Structured), "")
	return r.Text
}

func (c *client) writeBytes(t *testing.T, path string, data []byte) {
	t.Helper()
	c.call(t, "write_file", args{"path": path, "content": base64.StdEncoding.EncodeToString(data), "encoding": "base64"})
}

func filesWriteAndRead(t *testing.T, c *client) {
	const text = "one\ntwo <&>\nthree €\nfour"
	c.sh(t, "cd /tmp") // paths start at /workspace wherever the shell is
	r := c.call(t, "write_file", args{"path": "new/folder/text", "content": text})
	equal(t, "path", r.Path, "/workspace/new/folder/text")
	equal(t, "size", r.Size, len(text))
	equal(t, "cat", c.sh(t, "cat "+r.Path), text)
	equal(t, "read_file", c.read(t, "new/folder/text"), text)

	part := c.call(t, "read_file", args{"path": r.Path, "offset": 1, "limit": 2}).Text
	matches(t, part, "^two <&>\nthree €")
	equal(t, "the part has the last line", strings.Contains(part, "four"), false)

	c.refuses(t, "read_file", args{"path": "absent"}, "absent")
	c.refuses(t, "write_file", args{"path": "bad", "content": "?", "encoding": "base64"}, "base64")
}

func filesEdit(t *testing.T, c *client) {
	c.call(t, "write_file", args{"path": "edited", "content": "a b a"})
	c.refuses(t, "edit_file", args{"path": "edited", "old": "a", "new": "x"}, `\ball\b`)
	c.refuses(t, "edit_file", args{"path": "edited", "old": "z", "new": "x"}, "edited")
	equal(t, "replaced", c.call(t, "edit_file", args{"path": "edited", "old": "b", "new": "$1"}).Replaced, 1)
	equal(t, "replaced", c.call(t, "edit_file", args{"path": "edited", "old": "a", "new": "", "all": true}).Replaced, 2)
	equal(t, "content", c.read(t, "edited"), " $1 ")
}

func filesOverwrite(t *testing.T, c *client) {
	const describe = "stat -c '%a %u:%g' target; readlink link"
	for tool, a := range map[string]args{
		"write_file":  {"path": "link", "content": "new"},
		"edit_file":   {"path": "link", "old": "older", "new": "new"},
		"batch_write": {"files": args{"link": "new"}},
	} {
		// chown does nothing where owners are flattened.
		before := c.sh(t, "printf older >target; chown 1234:1235 target; chmod 751 target; ln -sf target link; "+describe)
		c.call(t, tool, a)
		equal(t, "after "+tool, c.sh(t, describe+"; cat target"), before+"\nnew")
	}
}

func filesSpecial(t *testing.T, c *client) {
	c.sh(t, "mkfifo fifo")
	for _, path := range []string{"fifo", "/dev/null", "/tmp"} {
		c.refuses(t, "read_file", args{"path": path}, path)
		c.refuses(t, "write_file", args{"path": path, "content": "x"}, path)
		c.refuses(t, "edit_file", args{"path": path, "old": "x", "new": "y"}, path)
	}
}

func filesKeepBytes(t *testing.T, c *client) {
	const before, after = "\xef\xbb\xbfone\r\n\xff\xfe\n", "\r\nlast\r"
	c.writeBytes(t, "mixed", []byte(before+"old"+after))
	c.call(t, "edit_file", args{"path": "mixed", "old": "old", "new": "newer"})
	equal(t, "content", c.sh(t, "base64 mixed"), base64.StdEncoding.EncodeToString([]byte(before+"newer"+after)))
}

func filesKeepNames(t *testing.T, c *client) {
	names := []string{" space ", "$(x) 'q'", "-n", "CASE", "case", "e\u0301", "new\nline", "\u00e9"} // in byte order
	files := args{}
	for _, name := range names {
		files["names/"+name] = name
	}
	equal(t, "count", c.call(t, "batch_write", args{"files": files}).Count, len(names))
	equal(t, "names", c.sh(t, `cd names; LC_ALL=C sh -c 'printf %s/ *'`), strings.Join(names, "/")+"/")
	for _, name := range names {
		equal(t, "content", c.read(t, "names/"+name), name)
	}
}

func filesPicture(t *testing.T, c *client) {
	noise := image.NewNRGBA(image.Rect(0, 0, 1000, 500))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix) // it never fails
	var file bytes.Buffer
	testkit.Check(t, png.Encode(&file, noise))
	c.writeBytes(t, "noise.png", file.Bytes())

	r := c.call(t, "read_file", args{"path": "noise.png"})
	if len(r.Pictures) != 1 || r.Structured != nil {
		t.Fatalf("want one picture and no structured content; with %d pictures, %v", len(r.Pictures), r)
	}
	if size := base64.StdEncoding.EncodedLen(len(r.Pictures[0])); size >= 1_000_000 {
		t.Errorf("the picture takes %d bytes of the message", size)
	}
	shown, _, err := image.DecodeConfig(bytes.NewReader(r.Pictures[0]))
	testkit.Check(t, err)
	equal(t, "ratio of the sides", (shown.Width+shown.Height/2)/shown.Height, 2)
}
