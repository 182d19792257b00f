package config

import "math"

// HostLimit bounds the sandboxes of every project together.
type HostLimit struct {
	Sandboxes int
	Memory    Size // in use; zero for three quarters of the host's
	Runs      int  // of one server at once; more wait
}

func hostLimitKeys(l *HostLimit) []key {
	return []key{
		{"max_sandboxes", "256", "most sandboxes running on this host", number(&l.Sandboxes, 1, math.MaxInt32)},
		{"max_total_memory", "0", "memory in use by all sandboxes at which no more start (0: three quarters of the host's)", size(&l.Memory, checkTotalMemory)},
		{"max_runs", "8", "most runs and graph steps at once; more wait their turn", number(&l.Runs, 1, 1024)},
	}
}

func checkTotalMemory(s Size) error {
	if s == 0 {
		return nil
	}
	return CheckMemory(s)
}
