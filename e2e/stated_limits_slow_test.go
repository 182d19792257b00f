//go:build slow

package e2e

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// pictureClaiming is the start of a GIF of that size.
func pictureClaiming(width, height uint16) string {
	header := binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16([]byte("GIF89a"), width), height)
	return base64.StdEncoding.EncodeToString(append(header, 0, 0, 0))
}

// TestSlowJustPastEachLimit has the limits in docs/ that no other test tries. Each case
// goes as far as is allowed, if that is cheap, and returns the call that goes one further.
func TestSlowJustPastEachLimit(t *testing.T) {
	c := connect(t, busybox.project(t))
	repeated := func(tool string, limit int, nth func(int) args) func(*testing.T) hostileCall {
		return func(t *testing.T) hostileCall {
			for i := range limit {
				c.call(t, tool, nth(i))
			}
			return hostileCall{tool, nth(limit)}
		}
	}
	sized := func(tool string, limit int, of func(text string) args) func(*testing.T) hostileCall {
		return repeated(tool, 1, func(i int) args { return of(strings.Repeat("x", limit+i)) })
	}
	after := func(command, tool string, a args) func(*testing.T) hostileCall {
		return func(t *testing.T) hostileCall {
			c.sh(t, command)
			return hostileCall{tool, a}
		}
	}
	testkit.Check(t, os.Mkdir(filepath.Join(c.home.Project, "synced"), 0o700))
	write := func(picture string) string { return "echo " + picture + " | base64 -d >picture.gif" }

	for _, limit := range []struct {
		name, refusal string
		past          func(*testing.T) hostileCall
	}{
		{"a name", "up to 63", sized("create", 63, func(name string) args { return args{"sandbox": name} })},
		{"a variable", "128 KiB", sized("env", 128<<10-len("BIG=\x00"), func(value string) args {
			return args{"action": "set", "key": "BIG", "value": value, "sandbox": "variable"}
		})},
		{"a job's command", "1 MiB", sized("bg", 1<<20-1, func(text string) args { return args{"command": "#" + text} })},
		{"a file to edit", "32 MiB", after("dd if=/dev/null of=big bs=1 seek=33554433", "edit_file", args{"path": "big", "old": "a", "new": "b"})},
		{"a picture's bytes", "32 MiB", after(write(pictureClaiming(1, 1))+"; dd if=/dev/null of=picture.gif bs=1 seek=33554433", "read_file", args{"path": "picture.gif"})},
		{"a picture's pixels", "64 million", after(write(pictureClaiming(8000, 8001)), "read_file", args{"path": "picture.gif"})},
		{"a picture's side", "60000 a side", after(write(pictureClaiming(60001, 1)), "read_file", args{"path": "picture.gif"})},
		{"history", "1000", repeated("history", 1, func(i int) args { return args{"limit": 1000 + i} })},
		{"jobs", "128 jobs", repeated("bg", 128, func(int) args { return args{"command": "exec sleep 600", "sandbox": "jobs"} })},
		{"forwards", "64 forwards", repeated("expose", 64, func(i int) args { return args{"port": 47000 + i} })},
		{"syncs", "16 syncs", repeated("sync_start", 16, func(i int) args {
			return args{"local_dir": "synced", "sandbox_dir": fmt.Sprint("/workspace/", i), "sandbox": "syncs"}
		})},
		{"a Containerfile's bytes", "1 MiB", after("true", "build_image", args{"name": "long", "containerfile": "FROM scratch\n#" + strings.Repeat("x", 1<<20-13)})},
		{"a Containerfile's instructions", "2,?000", after("true", "build_image", args{"name": "many", "containerfile": "FROM scratch\n" + strings.Repeat("ENV a=b\n", 2000)})},
	} {
		t.Run(limit.name, func(t *testing.T) {
			call := limit.past(t)
			c.refuses(t, call.tool, call.args, limit.refusal)
		})
	}
	t.Run("a whole output", func(t *testing.T) {
		output := c.sh(t, "head -c 67108865 /dev/zero")
		matches(t, output, "the first 64 MiB are in /tmp/sandbox-output/")
		equal(t, "bytes kept", c.sh(t, "cat /tmp/sandbox-output/* | wc -c"), "67108864")
		for range 16 {
			c.sh(t, "seq 10000")
		}
		equal(t, "files kept", c.sh(t, "ls /tmp/sandbox-output | wc -l"), "16")
	})
	t.Run("levels of folders", func(t *testing.T) {
		c.sh(t, "mkdir -p deep/"+strings.Repeat("d/", 129))
		matches(t, c.call(t, "download", args{"sandbox_path": "deep", "local_path": "deep"}).Text, "nested too deeply")
		_, err := os.Stat(filepath.Join(c.home.Project, "deep", strings.Repeat("d/", 128)))
		testkit.Check(t, err)
	})
	t.Run("a secret", func(t *testing.T) {
		for size, refusal := range map[int]string{5: "needs 6", 64<<10 + 1: "64 KiB|65536"} {
			_, err := c.home.Feed(strings.Repeat("s", size), "secret", "set", "NAME")
			matches(t, fmt.Sprint(err), refusal)
		}
	})
	c.withinMemory(t)
}
