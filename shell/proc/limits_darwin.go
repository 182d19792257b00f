package proc

// limitProcesses does nothing: macOS cannot set the limits of another process.
func (*Table) limitProcesses(*Process) {}

// Limits returns zeros: macOS does not show those of another process.
func (p *Process) Limits() Limits { return Limits{} }
