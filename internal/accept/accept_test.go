package accept

import (
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
)

func TestEachOutlastsALackOfDescriptors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outcomes := []error{nil, syscall.EMFILE, syscall.EMFILE, nil, &net.OpError{Op: "accept", Err: net.ErrClosed}}
		var tries int
		var handled []int
		Each(func() (int, error) {
			tries++
			return tries, outcomes[tries-1]
		}, func(try int) { handled = append(handled, try) })
		if !slices.Equal(handled, []int{1, 4}) {
			t.Errorf("handled the connections of tries %v, want 1 and 4", handled)
		}
	})
}

func TestAtMostWaitsForAFreeSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int64
		finish := make(chan struct{})
		defer close(finish)
		start := AtMost(2, func(int) {
			started.Add(1)
			<-finish
		})
		go func() {
			for i := range 4 {
				start(i)
			}
		}()
		for want := int64(2); want <= 4; want++ {
			if synctest.Wait(); started.Load() != want {
				t.Fatalf("%d have started, want %d", started.Load(), want)
			}
			finish <- struct{}{}
		}
	})
}
