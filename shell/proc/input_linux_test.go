package proc

import (
	"os"
	"testing"
	"time"
)

func TestAwaitsInputOnlyWhenNothingElseCanHappen(t *testing.T) {
	err := NewMark(uint64(os.Getpid())).Bestow(func() error { // so that List has only this test's processes
		checkAwaitsInput(t)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func checkAwaitsInput(t *testing.T) {
	table, err := NewTable(Options{OwnUser: true})
	if err != nil {
		t.Fatal(err)
	}
	for script, want := range map[string]bool{
		"read line":            true,
		"cat; true":            true,
		"sleep 100; cat":       false,
		"sleep 100 & cat":      false,
		"sleep 100 | cat":      false,
		"cat | cat >/dev/null": false,
	} {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		p, err := table.Start(Spec{Path: "/bin/sh", Args: []string{"sh", "-c", script}, Env: os.Environ(), Stdin: r, Stdout: os.Stderr, Stderr: os.Stderr})
		if err != nil {
			t.Fatal(err)
		}
		patience := map[bool]time.Duration{true: time.Minute, false: 200 * time.Millisecond}[want]
		got := false
		for start := time.Now(); !got && time.Since(start) < patience; time.Sleep(time.Millisecond) {
			got = p.Tag.AwaitsInput(w)
		}
		if got != want {
			t.Errorf("%s: awaits input is %v", script, got)
		}
		p.Tag.Kill()
		r.Close()
		w.Close()
	}
}
