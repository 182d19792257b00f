package qemu

import "time"

func readCounter() uint64

// counterKHz measures the host's time stamp counter, which an emulated guest reads as its own.
func counterKHz() uint64 {
	start, first := sampleCounter()
	time.Sleep(5 * time.Millisecond)
	end, last := sampleCounter()
	return (last - first) * uint64(time.Millisecond) / uint64(end.Sub(start))
}

// sampleCounter reads clock and counter together, keeping the least disturbed of a few tries.
func sampleCounter() (at time.Time, count uint64) {
	best := ^uint64(0)
	for range 8 {
		before, now, after := readCounter(), time.Now(), readCounter()
		if after-before < best {
			best, at, count = after-before, now, before
		}
	}
	return at, count
}
