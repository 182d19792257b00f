package e2e

import (
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func connectRaw(t *testing.T, cmd *exec.Cmd) *testkit.Raw {
	t.Helper()
	raw, err := testkit.ConnectRaw(cmd)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, raw.Close()) })
	return raw
}

// rawExec runs a command, which shows that the server is still answering.
func rawExec(t *testing.T, raw *testkit.Raw, command string) *testkit.Result {
	t.Helper()
	r, err := testkit.Succeeded(raw.Call("exec", args{"command": command}))
	testkit.Check(t, err)
	return r
}

// startSleeper leaves a call running, with its process's ID in the file "sleeper".
func startSleeper(t *testing.T, raw *testkit.Raw) (id int) {
	t.Helper()
	rawExec(t, raw, "rm -f sleeper")
	id, err := raw.Send("tools/call", args{"name": "exec", "arguments": args{"command": "sh -c 'echo $$ >sleeper; exec sleep 600'"}})
	testkit.Check(t, err)
	ran(t, rawExec(t, raw, untilExists("sleeper")), 0, "")
	return id
}

func TestServerEndsDuringACall(t *testing.T) {
	signal := func(s syscall.Signal) func(*testkit.Raw) error {
		return func(raw *testkit.Raw) error { return raw.Process.Signal(s) }
	}
	on(t, drivers, func(t *testing.T, tier *tier) {
		home := tier.project(t)
		for _, test := range []struct {
			name       string
			underShell bool // the process to end is the server's parent
			end        func(*testkit.Raw) error
		}{
			{"end of input", false, func(raw *testkit.Raw) error { return raw.Stdin.Close() }},
			{"SIGINT", false, signal(syscall.SIGINT)},
			{"SIGTERM", false, signal(syscall.SIGTERM)},
			{"SIGHUP", false, signal(syscall.SIGHUP)},
			{"death of its parent", true, signal(syscall.SIGKILL)},
		} {
			t.Run(test.name, func(t *testing.T) {
				cmd := home.With("SANDBOX_MCP_REPLY_WITHIN=10m").Command()
				if test.underShell {
					cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", `"$0"; exit`, cmd.Path}
				}
				raw := connectRaw(t, cmd)
				startSleeper(t, raw)
				err := test.end(raw)
				for err == nil {
					_, err = raw.Read()
				}
				if !errors.Is(err, io.EOF) {
					t.Errorf("the server's output did not end: %v", err)
				}
			})
		}
	})
}

func TestProtocolEdges(t *testing.T) {
	on(t, drivers, func(t *testing.T, tier *tier) {
		home := tier.project(t)
		t.Run("a cancelled call stops and gets no reply", func(t *testing.T) {
			raw := connectRaw(t, home.Command())
			testkit.Check(t, raw.Notify("notifications/cancelled", args{"requestId": startSleeper(t, raw)}))
			eventually(t, "the command's end", func() bool { return rawExec(t, raw, gone("sleeper")).Exit() == 0 })
			ran(t, rawExec(t, raw, "sleep 0.3"), 0, "") // time for a reply that should not come
			equal(t, "other replies", len(raw.Skipped), 0)
		})
		t.Run("null arguments", func(t *testing.T) {
			raw := connectRaw(t, home.Command())
			rawExec(t, raw, "true")
			for tool, isError := range map[string]bool{"list_all": false, "history": false, "exec": true} {
				r, err := raw.Call(tool, nil)
				testkit.Check(t, err)
				equal(t, tool+" is an error", r.IsError, isError)
			}
		})
		for name, line := range map[string]string{
			"malformed": `{"jsonrpc":`,
			"oversized": `{"jsonrpc":"2.0","id":99,"method":"ping","params":{"_meta":{"x":"` + strings.Repeat("x", 33<<20) + `"}}}`,
		} {
			t.Run(name, func(t *testing.T) {
				raw := connectRaw(t, home.Command())
				testkit.Check(t, raw.WriteLine([]byte(line)))
				reply, err := raw.Read()
				testkit.Check(t, err)
				if reply.Error == nil {
					t.Errorf("want an error, got %s", reply.Result)
				}
				ran(t, rawExec(t, raw, "echo alive"), 0, "alive\n")
			})
		}
	})
}

func TestTwoServersShareASandbox(t *testing.T) {
	on(t, drivers, func(t *testing.T, tier *tier) {
		home := tier.project(t)
		one, two := connect(t, home), connect(t, home)
		waitOne := one.begin(t, "exec", args{"command": "touch /tmp/one; " + untilExists("/tmp/two")})
		waitTwo := two.begin(t, "exec", args{"command": "touch /tmp/two; " + untilExists("/tmp/one")})
		ran(t, waitOne(), 0, "")
		ran(t, waitTwo(), 0, "")
		equal(t, "keepers", len(home.Keepers()), 1)

		one.sh(t, "export SHARED=yes")
		testkit.Check(t, one.Close())
		equal(t, "variable", two.sh(t, "echo $SHARED"), "yes")
	})
}

func TestBareEnvironment(t *testing.T) {
	on(t, drivers, func(t *testing.T, tier *tier) {
		tier.project(t) // fetches the kernel, which may need more of the environment
		home := newHome(t, testkit.Options{Config: tier.settings(t, busyboxImage), Bare: true})
		home.Project = "/"
		equal(t, "output", connect(t, home).sh(t, "echo hi"), "hi")
		state, _ := filepath.Glob(filepath.Join(home.UserHome, ".local/state/sandbox-mcp/state.db"))
		equal(t, "state files under HOME", len(state), 1)
	})
}

func TestFirstCallNamesWhatIsMissing(t *testing.T) {
	down := testkit.NewRegistry("", "")
	down.Close()
	for _, test := range []struct {
		name, isolation string
		want            []string
	}{
		{"hypervisor", "vm", []string{"(?i)qemu", "(?i)install"}},
		{"network", "container", []string{down.Host, "(?i)refused|reach|connect"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			home := newHome(t, testkit.Options{Config: testkit.Settings(test.isolation, down.Host+"/image")})
			c := connect(t, home.With("PATH="+home.Project, "SANDBOX_MCP_CACHE="+filepath.Join(home.Dir, "cache"),
				"HTTP_PROXY=http://"+down.Host, "HTTPS_PROXY=http://"+down.Host, "NO_PROXY=localhost"))
			c.refuses(t, "exec", args{"command": "true"}, test.want...)
		})
	}
}

func TestBadSettings(t *testing.T) {
	for name, line := range map[string]string{
		"colour":      `colour = "red"`,
		"memory":      `memory = "plenty"`,
		"idle_ttl":    `idle_ttl = "soon"`,
		"cpus":        `cpus = "two"`,
		"config.toml": `pool = = 1`,
	} {
		t.Run(line, func(t *testing.T) {
			c := connect(t, newHome(t, testkit.Options{Config: "isolation = \"container\"\n\n" + line + "\n"}))
			c.refuses(t, "exec", args{"command": "true"}, name, `(line |:)3\b`)
			c.refuses(t, "status", nil, name, `(line |:)3\b`)
		})
	}
}
