package main

import (
	"fmt"
	"math"
	"os/exec"
	"slices"
	"time"

	"sandbox-mcp/internal/testkit"
)

const tableHead = "| work | median | 99th percentile | baseline | ratio | target | result |\n|---|--:|--:|--:|--:|--:|---|"

// A row is one line of the table. In every unit, less is better.
type row struct {
	name     string
	unit     string
	measure  measure
	baseline measure // optional; in the same unit, and taken just before
	target   float64 // the most allowed: of the ratio if there is a baseline, else of the median; 0 for none
}

// A measure returns its samples, sorted.
type measure func() (samples, error)

type samples []float64

func (s samples) percentile(p float64) float64 { return s[int(math.Ceil(p/100*float64(len(s))))-1] }

// report measures the row and returns its line.
func (r row) report() (string, error) {
	var base samples
	if r.baseline != nil {
		var err error
		if base, err = r.baseline(); err != nil {
			return "", fmt.Errorf("baseline: %w", err)
		}
	}
	got, err := r.measure()
	if err != nil {
		return "", err
	}

	var baseline, ratio, target, result string
	judged, judgedUnit := got.percentile(50), " "+r.unit
	if base != nil {
		judged, judgedUnit = judged/base.percentile(50), "×"
		baseline, ratio = r.format(base.percentile(50)), figure(judged)+judgedUnit
	}
	if r.target != 0 {
		target, result = fmt.Sprint(r.target, judgedUnit), "met"
		if judged > r.target {
			result = "**missed**"
		}
	}
	return fmt.Sprintf("| %s | %s | %s | %s | %s | %s | %s |",
		r.name, r.format(got.percentile(50)), r.format(got.percentile(99)), baseline, ratio, target, result), nil
}

func (r row) format(value float64) string { return figure(value) + " " + r.unit }

// figure gives three significant digits, and no exponent.
func figure(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

// timings returns n samples in milliseconds, after a tenth as many to warm up.
func timings(n int, once func() (time.Duration, error)) (samples, error) {
	var s samples
	for i := -warmUps(n); i < n; i++ {
		elapsed, err := once()
		if err != nil {
			return nil, err
		}
		if i >= 0 {
			s = append(s, elapsed.Seconds()*1000)
		}
	}
	slices.Sort(s)
	return s, nil
}

func warmUps(n int) int { return max(n/10, 1) }

func timed(work func() error) (time.Duration, error) {
	start := time.Now()
	err := work()
	return time.Since(start), err
}

// bubblewrap is the usual baseline: the least that a sandbox per command can cost.
func bubblewrap() (samples, error) {
	if err := testkit.Need("bwrap"); err != nil {
		return nil, err
	}
	return timings(100, func() (time.Duration, error) {
		return timed(exec.Command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "sh", "-c", "true").Run)
	})
}

// inTurns has a row's baseline and work take n turns each, so that a host whose speed drifts slows both alike.
func inTurns(n int, r row) row {
	baseline, work := r.baseline, r.measure
	var worked samples
	r.baseline = func() (all samples, _ error) {
		for range n {
			base, err := baseline()
			if err != nil {
				return nil, err
			}
			got, err := work()
			if err != nil {
				return nil, err
			}
			all, worked = append(all, base...), append(worked, got...)
		}
		slices.Sort(all)
		slices.Sort(worked)
		return all, nil
	}
	r.measure = func() (samples, error) { return worked, nil }
	return r
}
