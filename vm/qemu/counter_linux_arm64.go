package qemu

// counterKHz is the rate of an emulated x86's time stamp counter, which on this host counts nanoseconds.
func counterKHz() uint64 { return 1_000_000 }
