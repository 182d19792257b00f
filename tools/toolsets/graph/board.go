package graph

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/tools"
)

// keptGraphs is how many of a project's graphs are remembered, besides those that run.
const keptGraphs = 20

// chart is a graph at one moment. It is stored as JSON.
type chart struct {
	ID         string    `json:"id"`
	State      state     `json:"state"`
	Started    time.Time `json:"started"`
	DurationMS float64   `json:"duration_ms"`
	Steps      []tile    `json:"steps"`
}

type tile struct {
	outcome
	Command   string    `json:"command"`
	DependsOn []string  `json:"depends_on"`
	Started   time.Time `json:"started"`
}

// folder holds one graph's chart, and a lock that is held while it runs. Its name is ID.SANDBOX, and ids sort by time.
type folder string

func (f folder) file() string { return filepath.Join(string(f), "graph.json") }
func (f folder) lock() string { return filepath.Join(string(f), "lock") }

func (f folder) names() (id, sandbox string) {
	id, sandbox, _ = strings.Cut(filepath.Base(string(f)), ".")
	return id, sandbox
}

// folders returns the newest first.
func folders(s *tools.Service) (all []folder) {
	entries, _ := os.ReadDir(s.StatePath("graphs")) // there is none before the first graph
	for _, entry := range slices.Backward(entries) {
		all = append(all, folder(s.StatePath("graphs", entry.Name())))
	}
	return all
}

// board shows a running graph to other processes. It is written behind the steps, so that none waits for the disk.
type board struct {
	id     string
	folder folder
	lock   io.Closer
	closed chan struct{}
	writer sync.WaitGroup

	mu      sync.Mutex
	chart   chart
	changed bool // since it was last written
}

func openBoard(ctx context.Context, s *tools.Service, sandbox string, nodes []*node) (b *board, err error) {
	for i, old := range folders(s) {
		if i >= keptGraphs-1 && !hostfs.HeldExclusively(old.lock()) {
			_ = os.RemoveAll(string(old)) // the next graph tries again
		}
	}
	id := strconv.FormatInt(time.Now().UnixMilli(), 36) + strings.ToLower(rand.Text()[:idNoise])
	b = &board{id: id, folder: folder(s.StatePath("graphs", id+"."+sandbox)), closed: make(chan struct{}), changed: true}
	if b.lock, err = hostfs.Lock(ctx, b.folder.lock()); err != nil {
		return nil, err
	}
	b.chart = chart{ID: id, State: running, Started: time.Now().UTC()}
	for _, n := range nodes {
		t := tile{outcome: n.outcome, Command: fmt.Sprintf("%.2000s", tools.SecretsOf(ctx).Mask(n.Command)), DependsOn: []string{}}
		for _, parent := range n.parents {
			t.DependsOn = append(t.DependsOn, parent.ID)
		}
		b.chart.Steps = append(b.chart.Steps, t)
	}
	b.writer.Go(b.keepWriting)
	return b, nil
}

// keepWriting stores the chart a few times a second while it changes, until the board is closed.
func (b *board) keepWriting() {
	for {
		_ = b.write() // the last write reports
		select {
		case <-b.closed:
			return
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func (b *board) write() error {
	b.mu.Lock()
	var data []byte
	if b.changed {
		data, _ = json.Marshal(b.chart) // plain data
	}
	b.changed = false
	if b.mu.Unlock(); data == nil {
		return nil
	}
	return hostfs.WriteFile(b.folder.file(), data)
}

func (b *board) update(step outcome, started time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := &b.chart.Steps[slices.IndexFunc(b.chart.Steps, func(t tile) bool { return t.ID == step.ID })]
	t.outcome, t.Started, b.changed = step, started.UTC(), true
}

// close stores the last chart.
func (b *board) close(out output) error {
	defer b.lock.Close()
	close(b.closed)
	b.writer.Wait()
	b.chart.State, b.chart.DurationMS, b.changed = out.State, out.DurationMS, true
	return b.write()
}
