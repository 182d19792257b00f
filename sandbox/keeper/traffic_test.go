package keeper

import (
	"testing"
	"testing/synctest"
	"time"

	"sandbox-mcp/internal/egress"
)

func TestThreeHundredDestinationsAreLoggedAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen traffic
		for port := 1; port <= 301; port++ {
			if _, log, last := seen.add(egress.Event{Port: port}); log != (port <= 300) || log && last != (port == 300) {
				t.Fatalf("destination %d: logged is %v, as the last %v", port, log, last)
			}
		}
		time.Sleep(time.Minute + time.Second)
		for _, want := range []bool{true, false} {
			if _, log, _ := seen.add(egress.Event{Port: 301}); log != want {
				t.Errorf("in the next minute, logged is %v; want once", log)
			}
		}
	})
}
