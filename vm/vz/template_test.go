package vz

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm/board"
	"sandbox-mcp/vm/template"
)

// savingHardware notes what is done to it, and fails at one step. Its agent answers as a real one does.
type savingHardware struct {
	*fakeHardware
	steps   *[]string
	failing string
}

func (h savingHardware) step(name string) error {
	if *h.steps = append(*h.steps, name); name == h.failing {
		return errors.New("invalid argument")
	}
	return nil
}

func (h savingHardware) Pause() error  { return h.step("pause") }
func (h savingHardware) Resume() error { return h.step("resume") }

func (h savingHardware) Save(path string) error {
	return errors.Join(h.step("save"), os.WriteFile(path, []byte("restore"), 0o600))
}

func (h savingHardware) Start(saved string) error {
	if saved == "" {
		return h.step("boot")
	}
	content, err := os.ReadFile(saved)
	return errors.Join(err, h.step(string(content)))
}

func (h savingHardware) Dial(uint32) (io.ReadWriteCloser, error) {
	host, guest := net.Pipe()
	go func() {
		defer guest.Close()
		if wake, _ := wire.ReadWake(guest); wake.Marker != (wire.Wake{}).Marker && (h.failing != "agent" || (*h.steps)[len(*h.steps)-1] == "boot") {
			_, _ = io.WriteString(guest, "greeting") // the test reads it
		}
	}()
	return host, nil
}

// startWith returns the steps that led to a machine whose agent greets.
func startWith(t *testing.T, key template.Key, failing string) string {
	t.Helper()
	var steps []string
	m, err := launch{build: func(board.Board, string, *os.File, *os.File) (hardware, error) {
		h := &fakeHardware{off: make(chan struct{})}
		h.powerOff = sync.OnceFunc(func() { close(h.off) })
		return savingHardware{h, &steps, failing}, nil
	}}.throughTemplate(t.Context(), key)
	if err != nil {
		t.Fatal(err)
	}
	defer m.Stop()
	stream, err := m.Connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := io.ReadAll(stream); string(got) != "greeting" {
		t.Errorf("the agent said %q", got)
	}
	return strings.Join(steps, " ")
}

func TestATemplateIsOnlyAnOptimisation(t *testing.T) {
	for name, starts := range map[string][][2]string{
		"all goes well":         {{"", "boot pause save resume"}, {"", "restore"}},
		"saving fails":          {{"save", "boot pause save resume boot"}, {"", "boot"}},
		"restoring fails":       {{"", "boot pause save resume"}, {"restore", "restore boot"}, {"", "boot"}},
		"the agent stays quiet": {{"", "boot pause save resume"}, {"agent", "restore boot"}, {"", "boot"}},
	} {
		key := template.Key{Store: template.In(t.TempDir())}
		for i, start := range starts {
			if got := startWith(t, key, start[0]); got != start[1] {
				t.Errorf("%s, start %d: got %q, want %q", name, i+1, got, start[1])
			}
		}
	}
}
