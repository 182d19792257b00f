// Package doctor shows what a host can run, and what a sandbox on it stops: it
// starts one under the user's settings, and has it try to break each promise.
// Every attempt aims at a canary that was set up for it. Start from Examine.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/vm/drivers"
)

// Report is the outcome of an examination.
type Report struct {
	Tiers     []drivers.Finding `json:"tiers"`
	Isolation config.Isolation  `json:"isolation,omitempty"` // of the sandbox that was tried
	Driver    drivers.Name      `json:"driver,omitempty"`
	Image     string            `json:"image,omitempty"`
	Checks    []Check           `json:"checks"`
	Error     string            `json:"error,omitempty"` // why no sandbox was tried
}

// Check is one promise. One that could not be tried has not held.
type Check struct {
	Name    string `json:"name"`
	Held    bool   `json:"held"`
	Promise string `json:"promise"`
	Detail  string `json:"detail,omitempty"` // what the sandbox got away with, or why it could not try
}

// Sound reports whether a sandbox started and kept every promise.
func (r Report) Sound() bool {
	return r.Error == "" && !slices.ContainsFunc(r.Checks, func(c Check) bool { return !c.Held })
}

// Examine touches none of the user's sandboxes, and leaves behind only the image and kernel that it had to fetch.
func Examine(ctx context.Context, settings *config.Config) Report {
	report := Report{Checks: []Check{}}
	ctx, _ = notes.Collect(ctx) // advice to a model, about a sandbox that it will never see
	if err := examine(ctx, *settings, &report); err != nil {
		report.Error = err.Error()
	}
	return report
}

func examine(ctx context.Context, settings config.Config, report *Report) (err error) {
	// The folder's name is fixed, so that each run removes what a killed one left.
	dir := filepath.Join(settings.Paths.Cache, "doctor")
	lock, err := hostfs.Lock(ctx, dir+".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	settings.IdleTTL = 30 * time.Second
	manager := sandbox.NewManager(&settings)
	defer manager.Close(context.WithoutCancel(ctx))
	project, scratch := manager.Project(filepath.Join(dir, "project")), filepath.Join(dir, "scratch")
	clean := func() error { return errors.Join(project.EndTrial(context.WithoutCancel(ctx)), hostfs.RemoveAll(dir)) }
	if err := errors.Join(clean(), os.MkdirAll(project.Dir, 0o700), os.MkdirAll(scratch, 0o700)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, clean()) }()

	progress.Step(ctx, "Looking at the host")
	report.Tiers = manager.Survey(ctx, scratch)
	t, err := newTrial(ctx, project, dir)
	if err != nil {
		return fmt.Errorf("set up the canaries: %w", err)
	}
	defer t.close()
	box, err := project.Create(ctx, sandbox.DefaultName, sandbox.Request{CPUs: 1, Memory: memoryLimit})
	if err != nil {
		return err
	}
	report.Isolation, report.Driver, report.Image = box.Isolation, box.Driver, box.Image
	for _, p := range probes {
		progress.Step(ctx, "Checking that it "+p.promise)
		breach, err := p.try(t, ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			breach = "it could not be tried: " + err.Error()
		}
		report.Checks = append(report.Checks, Check{Name: p.name, Held: breach == "", Promise: p.promise, Detail: breach})
	}
	return nil
}
