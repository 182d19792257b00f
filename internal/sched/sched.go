// Package sched spares a short call the costs that Go's scheduler would add to
// it. A process that serves calls runs Narrow, and Widen around heavy work.
package sched

import (
	"runtime"
	"sync"
	"time"
)

var threads struct {
	sync.Mutex
	narrow bool
	heavy  int // pieces of work under way
}

// Narrow runs the process on one thread. A call passes through several
// goroutines, and with more threads each step would wake one.
func Narrow() { change(func() { threads.narrow = true }) }

// Widen gives a narrow process more threads, until done is called.
func Widen() (done func()) {
	change(func() { threads.heavy++ })
	return func() { change(func() { threads.heavy-- }) }
}

// WidenAfter is Widen, unless done is called within d.
func WidenAfter(d time.Duration) (done func()) {
	widened := make(chan func(), 1)
	timer := time.AfterFunc(d, func() { widened <- Widen() })
	return func() {
		if !timer.Stop() {
			(<-widened)()
		}
	}
}

func change(update func()) {
	const wide = 8
	threads.Lock()
	defer threads.Unlock()
	switch update(); {
	case !threads.narrow:
	case threads.heavy > 0:
		runtime.GOMAXPROCS(min(runtime.NumCPU(), wide))
	default:
		runtime.GOMAXPROCS(1)
	}
}

// Deepen grows a new goroutine's stack to what a call needs. The runtime would
// do that in several steps, each of which adjusts every frame so far.
//
//go:noinline
func Deepen() {
	var frame [10 << 10]byte
	keep(&frame)
}

//go:noinline
func keep(*[10 << 10]byte) {}
