package wire

// VsockPort is where the agent of a VM booted with VsockParameter listens for its host.
const VsockPort = 1024

// VsockParameter on the kernel's command line makes the agent use vsock in
// place of PortName. Having no dot, it reaches the agent as a variable.
const VsockParameter = "sandbox_link=vsock"
