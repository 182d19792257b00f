//go:build slow

package e2e

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// pictureClaiming is the start of a GIF of that size.
func pictureClaiming(width, height uint16) string {
	header := binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16([]byte("GIF89a"), width), height)
	return base64.StdEncoding.EncodeToString(append(header, 0, 0, 0))
}

// TestSlowJustPastEachLimit has the limits in docs/ that one call passes and no other test tries. Each case
// goes as far as is allowed, if that is cheap, and returns the call that goes one further.
func TestSlowJustPastEachLimit(t *testing.T) {
	c := connect(t, busybox.project(t).With("SANDBOX_MCP_TOOLSETS=core,graph,host,desktop,web"))
	repeated := func(tool string, limit int, nth func(int) args) func(*testing.T) toolCall {
		return func(t *testing.T) toolCall {
			for i := range limit {
				c.call(t, tool, nth(i))
			}
			return toolCall{tool, nth(limit)}
		}
	}
	sized := func(tool string, limit int, of func(text string) args) func(*testing.T) toolCall {
		return repeated(tool, 1, func(i int) args { return of(strings.Repeat("x", limit+i)) })
	}
	after := func(command, tool string, a args) func(*testing.T) toolCall {
		return func(t *testing.T) toolCall {
			c.sh(t, command)
			return toolCall{tool, a}
		}
	}
	testkit.Check(t, os.Mkdir(filepath.Join(c.home.Project, "synced"), 0o700))
	write := func(picture string) string { return "echo " + picture + " | base64 -d >picture.gif" }

	for _, limit := range []struct {
		name, refusal string
		past          func(*testing.T) toolCall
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
		{"patterns", "over 1000 patterns", repeated("upload", 1, func(i int) args {
			return args{"local_path": "synced", "exclude": slices.Repeat([]string{"x"}, 1000+i)}
		})},
		{"paths to approve", "21 paths.*at most 20", func(t *testing.T) toolCall {
			c.onHost(t, "for i in $(seq 21); do mkdir -p secrets/$i; echo A=b >secrets/$i/.env; done")
			return toolCall{"upload", args{"local_path": "secrets", "include": []string{".env"}}}
		}},
		{"a command on the host", "16385 bytes.*16 KiB", after("true", "host_exec", hostArgv("true", strings.Repeat("x", 16<<10-len("true ")+1)))},
		{"text to type", "10000 characters", func(t *testing.T) toolCall {
			text := strings.Repeat("é", 10_000)
			c.refuses(t, "input", args{"action": "type", "text": text}, "lacks xvfb") // so the text has passed
			return toolCall{"input", args{"action": "type", "text": text + "é"}}
		}},
		{"levels of a build's source", "256 folders deep", func(t *testing.T) toolCall {
			c.onHost(t, "mkdir -p nested/"+strings.Repeat("d/", 257))
			return toolCall{"build_image", args{"name": "deep", "containerfile": "FROM scratch\nCOPY . /", "context": "nested"}}
		}},
		{"search results", "limit.*30", after("true", "web_search", args{"query": "a", "limit": 31})},
		{"a step's outputs", "64", after("true", "run_graph", graphOf(graphStep{ID: "a", Command: "true", Outputs: strings.Fields(c.sh(t, "seq 65"))}))},
		{"a Containerfile's bytes", "1 MiB", after("true", "build_image", args{"name": "long", "containerfile": "FROM scratch\n#" + strings.Repeat("x", 1<<20-13)})},
		{"a Containerfile's instructions", "2,?000", after("true", "build_image", args{"name": "many", "containerfile": "FROM scratch\n" + strings.Repeat("ENV a=b\n", 2000)})},
	} {
		t.Run(limit.name, func(t *testing.T) {
			call := limit.past(t)
			c.refuses(t, call.tool, call.args, limit.refusal)
			equal(t, "the next call's output", c.sh(t, "echo hi"), "hi")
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
	t.Run("a graph's bytes", func(t *testing.T) {
		g := graphRun(t, c, graphNode("a", "", "dd if=/dev/null of=sparse bs=1 seek=4294967297", "sparse"))
		matches(t, g.Steps[0].Reason, "limit of (4 GiB|4096 MiB)")
	})
	t.Run("a run's artifacts", func(t *testing.T) {
		made := runArtifacts(t, c.call(t, "run", args{"code": "for i in $(seq 8); do dd if=/dev/null of=$i bs=1M seek=32; done; printf x >9"}))
		made = slices.DeleteFunc(made, func(a runArtifact) bool { return a.URI == "" })
		equal(t, "artifacts kept, of 256 MiB and a byte", len(made), 8)
	})
	t.Run("a run's pictures", func(t *testing.T) {
		const dot = "R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAkQBADs="
		r := c.call(t, "run", args{"code": write(dot) + "; for i in $(seq 8); do cp picture.gif $i.gif; done"})
		equal(t, "pictures shown, of 9", len(r.Pictures), 8)
		matches(t, r.Text, "first 8 pictures")
	})
	t.Run("the lines of a diff", func(t *testing.T) {
		c.onHost(t, "mkdir diffed")
		c.call(t, "upload", args{"local_path": "diffed", "sandbox_path": "diffed", "sandbox": "diffs"})
		c.shIn(t, "diffs", `cd diffed; line() { head -c $1 /dev/zero | tr '\0' x >$2; }
			line 8388609 a; for name in b c d; do line 8388608 $name; done; line 1 e`)
		matches(t, c.call(t, "diff", args{"sandbox": "diffs", "stat": true}).Text,
			`a \| .*large`, `b \| \+1 `, `d \| \+1 `, `e \| .*large`) // 8 MiB for one file, and 24 MiB for all
	})
	t.Run("a command in history", func(t *testing.T) {
		command := "#" + strings.Repeat("x", 1999)
		c.sh(t, command+"y")
		logged := c.call(t, "history", args{"limit": 1}).Entries[0].Command
		equal(t, "has 2000 bytes, and has more", []bool{strings.HasPrefix(logged, command), strings.HasPrefix(logged, command+"y")}, []bool{true, false})
	})
	t.Run("a child's input", func(t *testing.T) {
		const feed = "head -c %d /dev/zero | sandbox-ctl run --stdin -- wc -c"
		equal(t, "at the limit", c.sh(t, fmt.Sprintf(feed, 512<<10)), "524288")
		matches(t, c.fails(t, fmt.Sprintf(feed, 512<<10+1)).Stderr, "512 KiB")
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

func TestSlowTooLongADiffForTheDashboard(t *testing.T) {
	const limit = 4 << 20
	c, _ := httpServe(t, busybox.project(t))
	c.call(t, "upload", args{"local_path": "."})
	withLineOf := func(length int) (size int, cut bool) {
		c.call(t, "exec", args{"command": fmt.Sprintf(`head -c %d /dev/zero | tr '\0' x >line`, length)})
		shown := decode[struct {
			Diff string
			Cut  bool
		}](t, c.expect(t, http.StatusOK, "GET /v1/views/changes", ""))
		return len(shown.Diff), shown.Cut
	}
	size, _ := withLineOf(1)
	longest := limit - (size - 1)
	size, cut := withLineOf(longest)
	equal(t, "bytes shown at the limit", size, limit)
	equal(t, "cut at the limit", cut, false)
	_, cut = withLineOf(longest + 1)
	equal(t, "cut past the limit", cut, true)
}

// Files that are moved into a volume take no more of the file system, like those written while others are deleted.
func TestSlowDiskFillsUnseen(t *testing.T) {
	c := connect(t, host.project(t).With(limitsSettings...))
	c.onHost(t, "mkdir hidden; fallocate -l 150M hidden/a; fallocate -l 150M hidden/b")
	c.sh(t, "head -c 2M /dev/zero >growing")
	c.call(t, "stats", nil) // which measures
	c.onHost(t, fmt.Sprintf(`mv hidden "$(dirname "$(find %q -name growing)")"`, c.home.Dir))
	noted(t, c.fails(t, "for i in $(seq 1500); do head -c 4K /dev/zero >>growing || exit; sleep 0.02; done"), "disk is full")
}
