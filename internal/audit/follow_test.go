package audit

import (
	"errors"
	"slices"
	"strconv"
	"testing"
)

func TestFollowMissesAndRepeatsNothing(t *testing.T) {
	log := Open(t.TempDir())
	defer log.Close()
	written := 0
	write := func() {
		written++
		if err := log.Append(Event{Kind: Exec, Subject: strconv.Itoa(written)}); err != nil {
			t.Fatal(err)
		}
	}
	for range 5 {
		write()
	}
	var got []string
	enough := errors.New("enough")
	odd := func(e Event) bool { return e.Subject[0]%2 == 1 }
	err := log.Follow(t.Context(), 2, odd, func() { write(); write(); write(); write() }, func(e Event) error {
		if got = append(got, e.Subject); len(got) == 4 {
			return enough
		}
		return nil
	})
	if want := []string{"3", "5", "7", "9"}; !errors.Is(err, enough) || !slices.Equal(got, want) {
		t.Errorf("want %v, got %v and %v", want, got, err)
	}
}
