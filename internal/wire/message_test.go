package wire

import (
	"bytes"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"
)

func TestMessagesArriveAsTheyWereSent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		roundTrip[Files](t)
		roundTrip[ExecRequest](t)
		roundTrip[ExecResult](t)
		roundTrip[JobResult](t)
		roundTrip[ReadResult](t)
		roundTrip[SendRequest](t)
	})
}

func roundTrip[T any](t *rapid.T) {
	sent := rapid.Make[T]().Draw(t, "message")
	encoded, err := encode(sent)
	if err != nil {
		t.Fatal(err)
	}
	got, err := decode[T](encoded)
	if diff := cmp.Diff(sent, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}

func TestAMessageOfTheWrongLengthIsRefused(t *testing.T) {
	whole, err := encode(Files{{Path: "a", Content: []byte("one")}, {Path: "b", Content: []byte("two")}})
	if err != nil {
		t.Fatal(err)
	}
	for size := bytes.IndexByte(whole, 0) + 1; size < len(whole); size++ {
		if files, err := decode[Files](whole[:size]); err == nil {
			t.Errorf("its first %d bytes gave %q", size, files)
		}
	}
	if _, err := decode[Files](append(whole, 'x')); err == nil {
		t.Error("a byte too many was taken")
	}
}
