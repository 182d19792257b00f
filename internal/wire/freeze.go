package wire

// Freeze stops the sandbox's processes, and lets them go on when the caller
// ends its side of the stream or hangs up. The agent keeps answering, but a
// call that needs a process waits. Freezes may overlap.
const Freeze StreamOp[None, None] = "freeze"

// Hold is a Freeze that comes before a VM is paused or copied: it is quicker,
// and also writes out the disks. In a copy it ends with the link, by when the
// copy has a clock and random numbers of its own.
const Hold StreamOp[None, None] = "hold"
