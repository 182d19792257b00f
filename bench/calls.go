package main

import (
	"fmt"
	"strings"
)

func callRows() []row {
	return []row{
		inTurns(3, row{"warm `exec` of `echo hi`, container", "ms", container.with(echo), bubblewrap, 1.0 / 8}),
		inTurns(3, row{"warm `exec` of `echo hi`, VM", "ms", vm.with(echo), bubblewrap, 1}),
		{name: "warm `exec` of `export N=1; echo hi`, container", unit: "ms", measure: container.with(repeated(1000, "exec", args{"command": "export N=1; echo hi"})), baseline: bubblewrap},
		inTurns(3, row{"`write_file` of 4 KB, container", "ms", container.with(writeFile(1000, 4<<10)), bubblewrap, 1.0 / 8}),
		inTurns(3, row{"`read_file` of 4 KB, container", "ms", container.with(readFile(1000, 4<<10)), bubblewrap, 1.0 / 8}),
	}
}

// sizeRows show whether cost grows faster than size.
func sizeRows() []row {
	var rows []row
	add := func(name string, work func(*client) (samples, error)) {
		rows = append(rows, row{name: "scaling: " + name, unit: "ms", measure: container.with(work, "SANDBOX_MCP_MAX_OUTPUT=8000000")})
	}
	for _, kind := range []struct {
		name string
		work func(n, size int) func(*client) (samples, error)
	}{{"`write_file`", writeFile}, {"`read_file`", readFile}, {"`exec` output", execOutput}} {
		add(kind.name+" of 4 KB", kind.work(300, 4<<10))
		add(kind.name+" of 400 KB", kind.work(50, 400<<10))
		add(kind.name+" of 4 MB", kind.work(10, 4<<20))
	}
	add("`batch_write` of 100 files of 1 KB", batchWrite(30, 100))
	add("`batch_write` of 1000 files of 1 KB", batchWrite(10, 1000))
	return rows
}

// text returns size bytes in lines of 64.
func text(size int) string { return strings.Repeat(strings.Repeat("x", 63)+"\n", size/64) }

func echo(c *client) (samples, error) {
	return c.repeat(1000, "exec", args{"command": "echo hi"}, len("hi"))
}

func writeFile(n, size int) func(*client) (samples, error) {
	return func(c *client) (samples, error) {
		return c.repeat(n, "write_file", args{"path": "file", "content": text(size)}, 0)
	}
}

func readFile(n, size int) func(*client) (samples, error) {
	return fetch(n, size, "read_file", args{"path": "file"})
}

func execOutput(n, size int) func(*client) (samples, error) {
	return fetch(n, size, "exec", args{"command": "cat file"})
}

// fetch writes a file, and times a call that returns its content.
func fetch(n, size int, tool string, a args) func(*client) (samples, error) {
	return func(c *client) (samples, error) {
		if _, err := c.call("write_file", args{"path": "file", "content": text(size)}); err != nil {
			return nil, err
		}
		return c.repeat(n, tool, a, size-len("\n"))
	}
}

func batchWrite(n, count int) func(*client) (samples, error) {
	return func(c *client) (samples, error) {
		files := args{}
		for i := range count {
			files[fmt.Sprintf("%d/%d", i/20, i)] = text(1 << 10)
		}
		return c.repeat(n, "batch_write", args{"files": files}, 0)
	}
}
