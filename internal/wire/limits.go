package wire

// Limits is a sandbox's size where no virtual hardware sets it, and what a
// cgroup leaves for the agent to enforce. It is zero in a VM.
type Limits struct {
	CPUs         int
	Memory, Disk int64 // bytes
	// KeepCPUs says that nothing but their affinity holds commands to CPUs.
	KeepCPUs bool
	// OOMCounter is the agent's descriptor for its cgroup's count of processes
	// killed for memory. If it is zero no cgroup bounds memory, and the agent must.
	OOMCounter int
	// SharedProcesses says that commands can use up the processes that the agent's own threads need.
	SharedProcesses bool
}
