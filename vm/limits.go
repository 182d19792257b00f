package vm

// Means is what enforces one limit.
type Means string

// The means, strongest first.
const (
	ByHardware Means = "virtual hardware"
	ByCgroup   Means = "cgroup"
	ByRlimit   Means = "rlimit"
	ByAffinity Means = "affinity"
	// ByWatchdog is the agent measuring and killing, so use can overshoot for a moment.
	ByWatchdog  Means = "watchdog"
	NotEnforced Means = "not enforced"
)

// Limits says how each of the settings that bound a sandbox is enforced.
type Limits struct {
	CPUs      Means `json:"cpus"`
	Memory    Means `json:"memory"`
	Disk      Means `json:"disk"`
	Processes Means `json:"max_processes"`
}

// HardwareLimits is the Limits of every VM.
func HardwareLimits() Limits {
	return Limits{CPUs: ByHardware, Memory: ByHardware, Disk: ByHardware, Processes: ByCgroup}
}
