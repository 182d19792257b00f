package sched

import (
	"runtime/debug"
	"time"
)

// TrimSoon gives back the memory that only the process's start needed, once
// its first calls are past. An idle process would keep it for minutes.
func TrimSoon() { time.AfterFunc(500*time.Millisecond, debug.FreeOSMemory) }
