package plural

import "testing"

func TestOf(t *testing.T) {
	for want, got := range map[string]string{
		"0 files": Of(0, "file"), "1 file": Of(1, "file"), "1 entry": Of(1, "entry"), "2 entries": Of(2, "entry"),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
