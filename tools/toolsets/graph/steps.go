package graph

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/wire"
)

// The limits of a graph's shape.
const (
	maxSteps   = 256
	maxOutputs = 64 // of a step
	maxID      = 64
)

type step struct {
	ID        string   `arg:"id" about:"A name of its own"`
	Command   string   `arg:"command"`
	DependsOn []string `arg:"depends_on" default:"" about:"Ids of the steps that must succeed first"`
	Timeout   float64  `arg:"timeout" default:"" about:"Seconds until it is killed; none by default"`
	Outputs   []string `arg:"outputs" default:"" about:"Files or folders that it makes, from /workspace; no wildcards"`
}

// node is a step in its graph.
type node struct {
	step
	parents   []*node
	ancestors []*node        // each after its own
	after     map[*node]bool // the same, as a set
	doomed    chan string    // takes the id of an ancestor that failed

	// These are set before done is closed.
	outcome        outcome
	started        time.Time
	stdout, stderr clip.Output
	made           *bundle
	done           chan struct{}
}

// arrange checks the steps and joins them, keeping their order.
func arrange(steps []step) (nodes []*node, _ error) {
	if len(steps) == 0 || len(steps) > maxSteps {
		return nil, fmt.Errorf("a graph has from 1 to %d steps, and this has %d", maxSteps, len(steps))
	}
	byID := map[string]*node{}
	for _, s := range steps {
		if err := s.check(); err != nil {
			return nil, fmt.Errorf("step %.80q: %w", s.ID, err)
		}
		if byID[s.ID] != nil {
			return nil, fmt.Errorf("two steps have the id %q; give each its own", s.ID)
		}
		byID[s.ID] = &node{step: s, outcome: outcome{ID: s.ID, State: waiting}, done: make(chan struct{}), doomed: make(chan string, 1)}
		nodes = append(nodes, byID[s.ID])
	}
	for _, n := range nodes {
		for _, id := range n.DependsOn {
			if byID[id] == nil {
				return nil, fmt.Errorf("step %q depends on %.80q, which is no step's id", n.ID, id)
			}
			if !slices.Contains(n.parents, byID[id]) {
				n.parents = append(n.parents, byID[id])
			}
		}
	}
	for _, n := range nodes {
		if err := n.findAncestors(nil); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

func (s *step) check() error {
	odd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.:+@= ", r)
	}
	switch {
	case strings.Trim(s.ID, ". ") == "" || len(s.ID) > maxID || strings.ContainsFunc(s.ID, odd):
		return fmt.Errorf("an id names a folder, so use up to %d letters, digits, spaces and _-.:+@=", maxID)
	case strings.TrimSpace(s.Command) == "":
		return errors.New("its `command` is empty")
	case len(s.Outputs) > maxOutputs:
		return fmt.Errorf("it has %d outputs, and the limit is %d; name the folder that holds them", len(s.Outputs), maxOutputs)
	}
	for i, given := range s.Outputs {
		if s.Outputs[i] = path.Clean(wire.Abs(given)); given == "" || s.Outputs[i] == "/" || len(given) > 4096 || strings.ContainsRune(given, 0) {
			return fmt.Errorf("the output %.80q is not the path of a file or a folder", given)
		}
	}
	slices.Sort(s.Outputs)
	s.Outputs = slices.Compact(s.Outputs)
	return nil
}

// findAncestors fails if n is among the dependants that led to it.
func (n *node) findAncestors(dependants []string) error {
	if at := slices.Index(dependants, n.ID); at >= 0 {
		return fmt.Errorf("these steps wait for each other in a cycle: %s; remove one of those dependencies", strings.Join(append(dependants[at:], n.ID), " -> "))
	}
	if n.after != nil {
		return nil
	}
	after := map[*node]bool{}
	for _, parent := range n.parents {
		if err := parent.findAncestors(append(dependants, n.ID)); err != nil {
			return err
		}
		for _, ancestor := range append(slices.Clip(parent.ancestors), parent) {
			if !after[ancestor] {
				after[ancestor], n.ancestors = true, append(n.ancestors, ancestor)
			}
		}
	}
	n.after = after
	return nil
}
