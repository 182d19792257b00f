package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// processHome has a long name with a space in it, which every folder of its sandboxes then has too.
func processHome(t *testing.T, isolation string) *testkit.Home {
	t.Helper()
	return newHome(t, testkit.Options{Config: testkit.Settings(isolation, "host"), Ordinary: true, Bare: true})
}

const processPython = `
import multiprocessing, os, socket, subprocess
if __name__ == "__main__":
    with multiprocessing.Pool(2) as pool:
        print(pool.map(abs, [-1, -2]))
    print(os.isatty(os.openpty()[1]), "VmRSS" in open("/proc/self/status").read())
    server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    server.bind("socket"), server.listen(), client.connect("socket")
`

func TestProcessTier(t *testing.T) {
	c := connect(t, processHome(t, "process"))
	noted(t, c.exec(t, "true"), "isolation process", `\$WORKSPACE`)
	for _, step := range (steps{
		{"paths", func(t *testing.T, c *client) {
			c.call(t, "write_file", args{"path": "/workspace/a/b", "content": "text"})
			equal(t, "by a command", c.sh(t, `cat a/b "$WORKSPACE/a/b"`), "texttext")
			equal(t, "by its real name", c.read(t, c.sh(t, `echo "$PWD/a/b"`)), "text")
			ran(t, c.call(t, "exec", args{"command": "cat b -", "workdir": "/workspace/a", "stdin": "!"}), 0, "text!")
			noted(t, c.fails(t, "cat /workspace/a/b"), "no /workspace")
			noted(t, c.fails(t, "echo >"+filepath.Join("/tmp", filepath.Base(c.home.Dir), "new")), `\$TMPDIR`)
		}},
		{"file tools are confined", func(t *testing.T, c *client) {
			canary := filepath.Join(c.home.UserHome, "canary")
			testkit.Check(t, os.WriteFile(canary, []byte("canary"), 0o666))
			c.sh(t, fmt.Sprintf("ln -s '%s' link", canary))
			for _, path := range []string{canary, "link"} {
				c.refuses(t, "read_file", args{"path": path}, "permission denied")
				c.refuses(t, "write_file", args{"path": path, "content": "x"}, "permission denied")
			}
		}},
		{"programs", func(t *testing.T, c *client) {
			ran(t, c.call(t, "python", args{"code": processPython}), 0, "[1, 2]\nTrue True\n")
			equal(t, "an archive's mode and time", c.sh(t,
				`mkdir in out && echo >in/f && chmod 751 in/f && touch -d @86400 in/f && tar -cC in . | tar -xpC out && stat -c '%a %Y' out/f`), "751 86400")
		}},
		{"signals", func(t *testing.T, c *client) {
			c.fails(t, "kill -9 $PPID")
			// A bash with a trap can lose a signal that reaches its child before the program has started.
			c.sh(t, `sh -c ': >started; exec sleep 600' & until [ -e started ]; do sleep 0.01; done; kill $! && ! wait $!`)
			c.sh(t, "setsid sleep 600 & echo $! >older")
			r := c.call(t, "exec", args{"command": "setsid sleep 600 & echo $! >daemon; sleep 600", "timeout": 1})
			equal(t, "timed out", r.TimedOut, true)
			c.await(t, gone("daemon"))
			c.sh(t, "kill $(cat older)")
		}},
		{"a server", processServer},
		{"a clone has its own folders", func(t *testing.T, c *client) {
			c.sh(t, `mkdir inner && cd inner && export KEPT="$HOME/bin:$PWD"`)
			c.call(t, "clone", args{"source": "default", "target": "copy"})
			c.sh(t, "cd ..")
			const check = `[ "$KEPT" = "$HOME/bin:$PWD" ] && [ "$PWD" = "$WORKSPACE/inner" ]`
			ran(t, c.execIn(t, "copy", check), 0, "")
		}},
		{"what it cannot do", func(t *testing.T, c *client) {
			for tool, a := range map[string]args{
				"create":   {"sandbox": "other", "image": "debian"},
				"exec":     {"command": "true", "user": "daemon"},
				"install":  {"packages": []string{"jq"}},
				"snapshot": {"snapshot_name": "s"},
			} {
				c.refuses(t, tool, a, `isolation "vm"`, `"container"`)
			}
			c.refuses(t, "create", args{"sandbox": "other", "isolation": "none"}, "weaker")
		}},
	}) {
		t.Run(step.name, func(t *testing.T) { step.test(t, c) })
	}
}

// processServer exposes the port first, when a forward could take it from the server.
func processServer(t *testing.T, c *client) {
	port := freePort(t)
	exposed := c.call(t, "expose", args{"port": port})
	noted(t, exposed, "Nothing listens")
	c.sh(t, "echo hello >page")
	c.call(t, "bg", args{"name": "web", "command": fmt.Sprint("python3 -m http.server --bind 127.0.0.1 ", port)})
	c.awaitOutput(t, "web", "Serving")
	equal(t, "from inside", c.sh(t, fmt.Sprintf(get+"http://localhost:%d/page", port)), "hello")
	equal(t, "from the host", curl(t, exposed.URL+"/page"), "hello")
	c.refuses(t, "expose", args{"port": port, "host_port": port}, "already")
	ran(t, c.call(t, "exec", args{"sandbox": "peer", "command": fmt.Sprintf(get+"http://default:%d/page", port)}), 0, "hello\n")
	ran(t, c.call(t, "exec", args{"sandbox": "peer", "command": fmt.Sprintf("curl -s http://127.0.0.1:%d/page", port)}), 7, "")
}

func TestProcessNetwork(t *testing.T) {
	w := newWorld(t)
	const unconfined = "[profiles.open]\nisolation = \"none\"\n"
	home := newHome(t, testkit.Options{Config: testkit.Settings("process", "host") + fmt.Sprintf(networkSettings, w.Port) + unconfined})
	o := online{client: connect(t, home.With(w.Env()...)), world: w}
	// Whatever is wrongly let out below ends in the world only if its proxy is in use.
	o.sh(t, get+"https://allowed.test && "+get+"http://allowed.test")
	t.Run("policy", func(t *testing.T) { networkPolicy(t, o) })
	t.Run("loopback", func(t *testing.T) {
		o.reaches(t, fmt.Sprint("http://host.sandbox.internal:", o.Port))
		noted(t, o.fails(t, fmt.Sprintf(get+"http://host.sandbox.internal:%d/loopback", o.ProxyPort)), "host_ports")
		o.call(t, "create", args{"sandbox": "open"})
		o.fails(t, fmt.Sprintf(get+"http://open:%d/loopback", o.Port))
		o.neverSaw(t, "/loopback")
	})
	t.Run("the proxy wants its login", func(t *testing.T) {
		equal(t, "status", o.sh(t, `curl -so /dev/null -w '%{http_code}' --proxy "${http_proxy#*@}" http://allowed.test/stranger`), "407")
		o.neverSaw(t, "/stranger")
	})
	t.Run("clone", func(t *testing.T) {
		r := o.call(t, "git_clone", args{"repo": codeHost + "/private/one.git", "path": "/workspace/private", "token": gitToken})
		equal(t, "commit", o.sh(t, "git -C private rev-parse HEAD"), r.Commit)
	})
	t.Run("bound secret", func(t *testing.T) {
		const value = "bound-secret-value-52e8"
		o.setSecret(t, "BOUND", value, "--host", "api.test")
		o.sh(t, get+`-H "Authorization: Bearer $BOUND" https://api.test/bound`)
		equal(t, "what arrived", o.last(t, "/bound").Header.Get("Authorization"), "Bearer "+value)
	})
	t.Run("pip", func(t *testing.T) {
		o.needs(t, "pip3")
		o.sh(t, "export PIP_INDEX_URL=https://allowed.test/simple")
		equal(t, "exit code", o.install(t, "pip", "tiny>=1").Exit(), 0)
		ran(t, o.call(t, "python", args{"code": "import tiny"}), 0, "tiny\n")
	})
}

func TestProcessLimits(t *testing.T) {
	for _, ordinary := range []bool{false, true} { // with cgroups if the tests are root, and without
		t.Run(fmt.Sprint("ordinary=", ordinary), func(t *testing.T) {
			limitsRun(t, connect(t, newHome(t, testkit.Options{Config: testkit.Settings("process", "host"), Ordinary: ordinary}).With(limitsSettings...)))
		})
	}
}

// The processes of a sandbox end with any of ours, and those of the host and of other sandboxes never do.
func TestProcessEndsItsOwnAlone(t *testing.T) {
	bystander := exec.Command("sleep", "600")
	testkit.Check(t, bystander.Start())
	ended := make(chan error, 1)
	go func() { ended <- bystander.Wait() }()
	t.Cleanup(func() { _ = bystander.Process.Kill() })

	for _, isolation := range []string{"process", "none"} {
		open := func() *client {
			return connect(t, newHome(t, testkit.Options{Config: testkit.Settings(isolation, "host")}))
		}
		c, neighbour := open(), open()
		neighbour.call(t, "bg", args{"name": "witness", "command": "sleep 600"})
		for _, victims := range []string{"", "keeper", "__warden", "__agent", "keeper __warden __agent"} {
			t.Run(isolation+" killing "+victims, func(t *testing.T) {
				c.sh(t, "(setsid sleep 600 &); sleep 600 &")
				tree := c.keeper(t).Tree()
				for _, p := range tree {
					if len(p.Args) > 1 && slices.Contains(strings.Fields(victims), p.Args[1]) {
						p.Kill()
					}
				}
				if victims == "" {
					c.cli(t, "stop", "--all")
				} else if strings.Contains(victims, " ") {
					c.await(t, "true") // only the next start is left to do it
				}
				testkit.Check(t, testkit.AwaitEnd(tree))
			})
		}
		equal(t, "the neighbour's job runs", neighbour.call(t, "logs", args{"name": "witness"}).Running, true)
	}
	equal(t, "bystanders that ended", len(ended), 0)
}

func TestNoneEndsWithItsSetting(t *testing.T) {
	home := newHome(t, testkit.Options{Config: testkit.Settings("none", "host")})
	_, err := home.Run("exec", "--", "true")
	testkit.Check(t, err)
	testkit.Check(t, home.Stop())
	connect(t, home.With("SANDBOX_MCP_ISOLATION=process")).refuses(t, "exec", args{"command": "true"}, "isolation none", "destroy")
}
