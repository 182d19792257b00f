package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"sandbox-mcp/internal/testkit"
)

const childrenRoomy = "[spawn.default]\nmax_total = 100\n[spawn.other]\n[spawn.quiet]\ninject_ctl = false"

// childrenSocket starts Python that talks to the socket.
const childrenSocket = `import json, socket
def connect():
    s = socket.socket(socket.AF_UNIX); s.connect("/run/sandbox-ctl.sock"); return s.makefile("rw"), s
def ask(f, line):
    f.write(line + "\n"); f.flush(); return json.loads(f.readline())
`

func childrenControl(t *testing.T, c *client) {
	equal(t, "first uses at once", c.sh(t, "(for i in $(seq 12); do sandbox-ctl ping & done; wait) | uniq -c | xargs"), "12 ok (parent: default)")
	equal(t, "ping", c.sh(t, "sandbox-ctl --json ping"), `{"ok":true,"parent":"default"}`)
	r := c.exec(t, "sandbox-ctl spawn --name kid --memory 9G")
	ran(t, r, 0, "kid\n")
	matches(t, r.Stderr, "clamped to 512M")
	equal(t, "children", c.childrenOf(t, "default"), []string{"kid"})
	noted(t, c.execIn(t, "kid", "true"), `a program in "default" spawned`)
	matches(t, c.cli(t, "audit"), "kid.*spawn.*child of default")
	matches(t, c.sh(t, "sandbox-ctl list"), `(?m)^kid +\d+ +512M`)

	ran(t, c.exec(t, `sandbox-ctl exec kid --workdir /etc -- sh -c 'echo "$PWD $1"; exit 3' - "it's  one"`), 3, "/etc it's  one\n")
	c.sh(t, `head -c 100000 /dev/urandom >bytes && sandbox-ctl exec kid --stdin -- 'cat >f; cat f' <bytes | cmp - bytes`)
	ran(t, c.exec(t, "sandbox-ctl exec kid --timeout 0.1 -- sleep 60"), 124, "")
	matches(t, c.exec(t, "sandbox-ctl exec kid -- seq 300000 >/dev/null").Stderr, "over the limit")
	ran(t, c.exec(t, "sandbox-ctl destroy kid && sandbox-ctl run -- 'ls -A; echo done'"), 0, "kid\ndone\n")
	equal(t, "children", c.childrenOf(t, "default"), nil)
}

func TestSandboxCtl(t *testing.T) {
	on(t, []*tier{host, ordinary}, func(t *testing.T, tier *tier) { childrenControl(t, connectWith(t, tier, childrenRoomy)) })
}

func TestSandboxCtlIsConfined(t *testing.T) {
	c := connectWith(t, host, childrenRoomy)
	python := func(code string) string {
		t.Helper()
		r := c.call(t, "python", args{"code": childrenSocket + code})
		return r.Stdout + r.Stderr
	}
	ran(t, c.execIn(t, "other", "sandbox-ctl ping"), 0, "ok (parent: other)\n")
	for _, name := range []string{"plain", "quiet"} {
		ran(t, c.execIn(t, name, "command -v sandbox-ctl || ls /run/sandbox-ctl.sock"), 2, "")
	}
	c.call(t, "clone", args{"source": "other", "target": "copy"})
	ran(t, c.execIn(t, "copy", "command -v sandbox-ctl || ls /run/sandbox-ctl.sock"), 2, "")
	c.spawn(t, args{"parent": "quiet"})
	c.spawn(t, args{"parent": "other", "name": "theirs"})
	equal(t, "list", c.sh(t, "sandbox-ctl --json list"), `{"children":[]}`)
	for _, name := range []string{"theirs", "other", "default", "absent"} {
		matches(t, c.fails(t, "sandbox-ctl exec "+name+" -- true").Stderr, "has no child")
		matches(t, c.fails(t, "sandbox-ctl destroy "+name).Stderr, "has no child")
	}
	matches(t, python(`f, _ = connect()
print(ask(f, "{")["error"])
print(ask(f, '{"id": "a", "method": "list", "params": {"parent": "other"}}'))
print(ask(f, '{"id": 2, "parent": "other", "method": "ping"}'))`), "one line of JSON", `'id': 'a', 'error'.*unknown field`, `'id': 2.*'parent': 'default'`)
	matches(t, python(`f, s = connect()
s.sendall(b'{"method": "run", "params": {"command": "echo late"}}\n'); s.shutdown(socket.SHUT_WR); print(f.read())`), `"stdout":"late\\n"`)
	matches(t, python(`f, s = connect()
try: s.sendall(b"x" * (3 << 20))
except OSError: pass
print(f.readline())`), "too long")
	matches(t, python(`held = [connect() for _ in range(80)]
print(held[-1][0].readline(), ask(held[0][0], '{"method": "ping"}'))`), "64 connections", "'ok': True")
	c.await(t, "sandbox-ctl ping")

	c.call(t, "bg", args{"name": "caller", "command": "sandbox-ctl run -- sleep 600"})
	eventually(t, "a child", func() bool { return len(c.childrenOf(t, "default")) == 1 })
	c.call(t, "kill", args{"name": "caller"})
	eventually(t, "the end of a run whose caller has gone", func() bool { return c.childrenOf(t, "default") == nil })

	c.Kill()
	home, err := c.home.WithTables("[spawn.plain]")
	testkit.Check(t, err)
	ran(t, connect(t, home).execIn(t, "plain", "sandbox-ctl ping"), 0, "ok (parent: plain)\n")
	ran(t, connect(t, c.home).execIn(t, "plain", "/usr/local/bin/sandbox-ctl ping || ls /run/sandbox-ctl.sock"), 2, "")
}

func TestSandboxCtlNeedsNoServer(t *testing.T) {
	c := connect(t, host.project(t))
	folder := childrenKeeper(t, c.home, func() { c.sh(t, "true") }).Args[2]
	workspace := filepath.Join(folder, "data", "workspace")
	c.call(t, "bg", args{"command": untilExists("go") + "; sandbox-ctl run -- echo alone >answer"})
	c.Kill()
	testkit.Check(t, os.WriteFile(filepath.Join(workspace, "go"), nil, 0o644))
	eventually(t, "the child's answer", func() bool {
		answer, _ := os.ReadFile(filepath.Join(workspace, "answer"))
		return string(answer) == "alone\n"
	})
}
