//go:build load

package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"sandbox-mcp/internal/testkit"
)

var loadPercent = flag.Int("percent", 100, "how many of every hundred sandboxes and calls the load tests make")

func scaled(full int) int { return max(1, full**loadPercent/100) }

// A loadSetup is a build of the program and an isolation.
type loadSetup struct {
	name, isolation string
	image           func() (string, error)
	raced           bool
}

var (
	plainContainers = loadSetup{"plain", "container", busyboxImage, false}
	racedContainers = loadSetup{"race", "container", busyboxImage, true}
	// Only this isolation runs the agent's code from the program, and so under the detector.
	racedProcesses = loadSetup{"race with the agent", "process", hostImage, true}
)

// loadOn runs test in a new home for each setup. tables end its settings.
func loadOn(t *testing.T, setups []loadSetup, tables string, test func(*testing.T, *client, loadSetup)) {
	for _, setup := range setups {
		t.Run(setup.name, func(t *testing.T) {
			settings := (&tier{isolation: setup.isolation}).settings(t, setup.image)
			home := newHome(t, testkit.Options{Config: settings + tables})
			if setup.raced {
				home = withRaceDetector(t, home)
			}
			test(t, connect(t, home), setup)
		})
	}
}

// withRaceDetector gives home the program that `make load` builds from
// e2e/internal/raced. A report from any of its processes fails the test.
func withRaceDetector(t *testing.T, home *testkit.Home) *testkit.Home {
	program, err := os.ReadFile("../bin/sandbox-mcp-race")
	testkit.Check(t, err)
	reports := filepath.Join(home.UserHome, "race")
	home, err = home.With("GORACE=atexit_sleep_ms=0 log_path=" + reports).WithBinary(program)
	testkit.Check(t, err)
	t.Cleanup(func() {
		if err := home.Stop(); err != nil { // first, since stopping may race too
			t.Error(err)
		}
		files, _ := filepath.Glob(reports + ".*")
		for _, file := range files {
			if report, err := os.ReadFile(file); err != nil || len(report) > 0 {
				t.Errorf("%s (%v):\n%.8000s", filepath.Base(file), err, report)
			}
		}
	})
	return home
}

// loadEach does work count times, width at once.
func loadEach(t *testing.T, count, width int, work func(i int) error) {
	t.Helper()
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(width)
	for i := 0; i < count && ctx.Err() == nil; i++ {
		group.Go(func() error { return work(i) })
	}
	testkit.Check(t, group.Wait())
}

// says makes a call whose text must hold want.
func (c *client) says(t *testing.T, want, tool string, a args) error {
	r, err := testkit.Succeeded(c.try(t.Context(), tool, a))
	if err == nil && !strings.Contains(r.Text, want) {
		return fmt.Errorf("want %q, but %v", want, r)
	}
	return err
}

func TestLoadCrowd(t *testing.T) {
	vms, containers := scaled(20), scaled(200)
	testkit.Check(t, testkit.NeedVM())
	var profiles strings.Builder
	for i := range vms {
		fmt.Fprintf(&profiles, "[profiles.box-%d]\nisolation = 'vm'\ncpus = 1\nmemory = '128M'\n", i)
	}
	loadOn(t, []loadSetup{plainContainers, racedContainers}, profiles.String(), func(t *testing.T, c *client, _ loadSetup) {
		name := func(i int) string { return fmt.Sprint("box-", i) }
		testkit.Check(t, c.home.Warm())
		_, err := testkit.Succeeded(patient(t, c.home).Call(t.Context(), "create", args{"sandbox": name(0)}))
		testkit.Check(t, err)
		started := time.Now()
		loadEach(t, vms+containers, 4, func(i int) error {
			return c.says(t, "", "exec", args{"sandbox": name(i), "command": "echo " + name(i) + ". >own"})
		})
		t.Logf("started in %v", time.Since(started))
		loadEach(t, vms+containers, 64, func(i int) error {
			return c.says(t, name(i)+".", "exec", args{"sandbox": name(i), "command": "cat own"})
		})
		states := c.states(t)
		for i := range vms + containers {
			equal(t, name(i), states[name(i)], "running")
		}
		equal(t, "keepers", len(c.home.Keepers()), vms+containers)
		loadEach(t, vms+containers, 8, func(i int) error { return c.says(t, "", "destroy", args{"sandbox": name(i), "wipe_workspace": true}) })
	})
}

// loadRound is five calls, each of whose answers belongs to this round alone.
func loadRound(t *testing.T, c *client, i int) error {
	path, text := fmt.Sprint("file-", i), fmt.Sprintf("<%d>", i)
	for _, call := range []struct {
		want, tool string
		args       args
	}{
		{path, "write_file", args{"path": path, "content": "old"}},
		{"Replaced 1 occurrence", "edit_file", args{"path": path, "old": "old", "new": text}},
		{text, "read_file", args{"path": path}},
		{text, "exec", args{"command": "echo '" + text + "'"}},
		{text, "exec", args{"command": "cat " + path + " && rm " + path}},
	} {
		if err := c.says(t, call.want, call.tool, call.args); err != nil {
			return err
		}
	}
	return nil
}

func TestLoadManyCalls(t *testing.T) {
	const calls, perRound, samples = 100_000, 5, 10
	rounds := scaled(calls / perRound / samples)
	loadOn(t, []loadSetup{plainContainers, racedProcesses}, "", func(t *testing.T, c *client, setup loadSetup) {
		c.sh(t, "true")
		keeper := c.keeper(t)
		below := keeper.Tree()
		agent := below[slices.IndexFunc(below, func(p testkit.Process) bool { return p.Args[0] == "sandbox-agent" })]
		processes := map[string]testkit.Process{"server": {PID: c.Process.Pid}, "keeper": keeper, "agent": agent}
		usage := map[string][]testkit.Usage{}
		for sample := range samples {
			loadEach(t, rounds, 4, func(i int) error { return loadRound(t, c, sample*rounds+i) })
			for name, p := range processes {
				u, err := p.Usage()
				testkit.Check(t, err)
				usage[name] = append(usage[name], u)
			}
		}
		for name, seen := range usage {
			// A leak of 100 bytes a call would be 7 MB. The least of three samples evens out the garbage collector.
			least := func(u []testkit.Usage) int64 { return min(u[0].Memory, u[1].Memory, u[2].Memory) }
			early, late := least(seen[1:]), least(seen[samples-3:])
			first, last := seen[0].Descriptors, seen[samples-1].Descriptors
			t.Logf("%s: %d then %d KiB, %d then %d descriptors", name, early>>10, late>>10, first, last)
			leaks := !setup.raced && late > early+early/10+4<<20 // the detector's own records grow
			if leaks || last > first+16 {
				t.Errorf("the %s grows: %+v", name, seen)
			}
		}
	})
}

func TestLoadParallelCalls(t *testing.T) {
	const width = 64
	loadOn(t, []loadSetup{plainContainers, racedContainers, racedProcesses}, "", func(t *testing.T, c *client, _ loadSetup) {
		// None ends until all have begun, and the first also race to create the sandbox.
		loadEach(t, width, width, func(i int) error {
			meet := fmt.Sprintf("touch here-%d; until set -- here-*; [ $# = %d ]; do sleep 0.2; done; echo '<%[1]d>'", i, width)
			return c.says(t, fmt.Sprintf("<%d>", i), "exec", args{"command": meet})
		})
		testkit.Check(t, os.WriteFile(filepath.Join(c.home.Project, "sent"), []byte("from the host"), 0o600))
		c.call(t, "upload", args{"local_path": "sent", "sandbox_path": "sent"})
		loadEach(t, max(width, scaled(10*width)), width, func(i int) error {
			others := []toolCall{
				{"stats", nil}, {"health", nil}, {"status", nil}, {"history", nil}, {"env", nil}, {"diff", nil}, {"network_info", nil},
				{"bg", args{"command": "true"}}, {"run", args{"code": "echo >made"}}, {"expose", args{"port": 48124}},
				{"download", args{"sandbox_path": "sent", "local_path": fmt.Sprint("back-", i)}},
			}
			other := others[i%len(others)]
			if err := c.says(t, "", other.tool, other.args); err != nil {
				return err
			}
			return loadRound(t, c, i)
		})
	})
}
