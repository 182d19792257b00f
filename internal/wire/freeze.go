package wire

// Freeze stops the sandbox's processes, and lets them go on when the caller
// ends its side of the stream or hangs up. The agent keeps answering, but a
// call that needs a process waits. Freezes may overlap.
const Freeze StreamOp[None, None] = "freeze"
