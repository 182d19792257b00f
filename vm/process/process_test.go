package process

import (
	"flag"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sandbox-mcp/internal/agentbin"
	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/vmtest"
)

var update = flag.Bool("update", false, "rewrite the golden profile")

func TestMain(m *testing.M) {
	Main(os.Args[1:])
	os.Exit(m.Run())
}

func TestConformance(t *testing.T) {
	for name, driver := range map[string]*Driver{"process": {}, "none": {Unconfined: true}} {
		t.Run(name, func(t *testing.T) {
			vmtest.Run(t, vmtest.Target{Arch: runtime.GOARCH, Native: true, Open: func(agentbin.Agent) vm.Driver { return driver }})
		})
	}
	vmtest.RerunAsOrdinaryUser(t, t.Name())
}

func TestSeatbeltProfile(t *testing.T) {
	const golden, hostile = "testdata/seatbelt.golden", `/Users/a") (allow default) ("`
	p := plan{
		Dir: hostile + "/.local/state/sandbox-mcp/sandboxes/id", ProxyPort: 50123,
		Toolchains: []string{hostile + "/.nvm"}, Private: []string{hostile + "/.local/state/sandbox-mcp"},
	}
	args := p.seatbelt("/usr/local/bin/sandbox-mcp", []string{hostile})
	if profile := args[2]; strings.Contains(profile, "/Users") || strings.Contains(profile, "(allow default)") {
		t.Errorf("a path is in the profile:\n%s", profile)
	}
	got := strings.Join(args, "\n") + "\n"
	if *update {
		testkit.Check(t, os.WriteFile(golden, []byte(got), 0o644))
	}
	want, err := os.ReadFile(golden)
	testkit.Check(t, err)
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("run with -update if this is meant (-want +got):\n%s", diff)
	}
}
