package web

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"sandbox-mcp/sandbox"
	"sandbox-mcp/tools"
)

// bounds is the upper ends of the histogram's buckets, in seconds.
var bounds = [...]float64{0.0005, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60}

// meter counts this server's calls.
type meter struct {
	mu      sync.Mutex
	tallies map[string]tally // by tool
}

type tally struct {
	calls, failures int
	seconds         float64
	within          [len(bounds)]int
}

func (m *meter) record(tool string, took time.Duration, failed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tallies == nil {
		m.tallies = map[string]tally{}
	}
	t := m.tallies[tool]
	t.calls++
	t.seconds += took.Seconds()
	if failed {
		t.failures++
	}
	for i, bound := range bounds {
		if took.Seconds() <= bound {
			t.within[i]++
		}
	}
	m.tallies[tool] = t
}

// page is Prometheus's text format. Labels are the names of tools, sandboxes
// and states, for which Go's quoting is the format's.
type page struct {
	bytes.Buffer
	family string
}

func (p *page) begin(name, kind, help string) {
	p.family = "sandbox_mcp_" + name
	fmt.Fprintf(p, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n", p.family, help, kind)
}

func (p *page) sample(format string, args ...any) { fmt.Fprintf(p, p.family+format+"\n", args...) }

func (s *Server) writeMetrics(w http.ResponseWriter, r *http.Request) error {
	overview, err := s.options.Service.Overview(r.Context())
	if err != nil {
		return err
	}
	var p page
	p.begin("build_info", "gauge", "The server's version.")
	p.sample("{version=%q} 1", s.options.Version)
	p.begin("pool_ready", "gauge", "Spare sandboxes that have booted.")
	p.sample(" %d", s.options.Service.Spares())
	p.addSandboxes(overview.Sandboxes)
	s.meter.mu.Lock()
	tallies := maps.Clone(s.meter.tallies)
	s.meter.mu.Unlock()
	p.addCalls(tallies)
	writeBody(w, http.StatusOK, "text/plain; version=0.0.4; charset=utf-8", p.Bytes())
	return nil
}

func (p *page) addSandboxes(boxes []tools.Glimpse) {
	counts := map[sandbox.State]int{sandbox.Running: 0, sandbox.Paused: 0, sandbox.Stopped: 0}
	for _, box := range boxes {
		counts[box.State]++
	}
	p.begin("sandboxes", "gauge", "The project's sandboxes, by state.")
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		p.sample("{state=%q} %d", state, counts[state])
	}
	each := func(name, kind, help string, value func(tools.Glimpse) float64) {
		p.begin("sandbox_"+name, kind, help)
		for _, box := range boxes {
			if box.Usage != nil {
				p.sample("{sandbox=%q} %g", box.Name, value(box))
			}
		}
	}
	each("cpu_seconds_total", "counter", "CPU time since the sandbox started.", func(g tools.Glimpse) float64 { return g.Usage.CPUSeconds })
	each("memory_bytes", "gauge", "Memory in use.", func(g tools.Glimpse) float64 { return float64(g.Usage.MemoryUsed) })
	each("disk_free_bytes", "gauge", "Room left on its fuller volume.", func(g tools.Glimpse) float64 { return float64(g.Usage.DiskFree) })
	each("processes", "gauge", "Processes.", func(g tools.Glimpse) float64 { return float64(g.Usage.Processes) })
	each("jobs", "gauge", "Running jobs.", func(g tools.Glimpse) float64 { return float64(len(g.Jobs)) })
}

func (p *page) addCalls(tallies map[string]tally) {
	names := slices.Sorted(maps.Keys(tallies))
	p.begin("tool_calls_total", "counter", "Calls through this server, by tool and outcome.")
	for _, name := range names {
		p.sample(`{tool=%q,outcome="ok"} %d`, name, tallies[name].calls-tallies[name].failures)
		p.sample(`{tool=%q,outcome="error"} %d`, name, tallies[name].failures)
	}
	p.begin("tool_call_duration_seconds", "histogram", "How long calls through this server took.")
	for _, name := range names {
		t := tallies[name]
		for i, bound := range bounds {
			p.sample(`_bucket{tool=%q,le="%g"} %d`, name, bound, t.within[i])
		}
		p.sample(`_bucket{tool=%q,le="+Inf"} %d`, name, t.calls)
		p.sample("_sum{tool=%q} %g", name, t.seconds)
		p.sample("_count{tool=%q} %d", name, t.calls)
	}
}
