//go:build linux

package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/board"
	"sandbox-mcp/vm/template"
)

// describe is what Start would run, before it has made any disk.
func (d *Driver) describe(ctx context.Context, spec vm.Spec) (program string, m model, b board.Board, err error) {
	info, err := d.Prepare(ctx)
	if err != nil {
		return "", m, b, err
	}
	if program, err = d.program(); err != nil {
		return "", m, b, err
	}
	m = d.model(info.Accelerated)
	b, err = board.Describe(ctx, d.Software, m.platform(), spec)
	return program, m, b, err
}

// Template implements vm.Restorer.
func (d *Driver) Template(ctx context.Context, spec vm.Spec) (template.Key, error) {
	program, m, b, err := d.describe(ctx, spec)
	if err != nil {
		return template.Key{}, err
	}
	key := b.TemplateKey(d.Software, spec)
	b.Disks = nil
	return key.With(fmt.Sprint(m.arguments(b), hostProcessor()), program), nil
}

// hostProcessor is what a guest may have learnt of the host: under emulation, the rate of its counter.
func hostProcessor() (facts []string) {
	var host unix.Utsname
	_ = unix.Uname(&host) // it fails only for a bad pointer
	facts = []string{unix.ByteSliceToString(host.Release[:])}
	f, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return facts
	}
	defer f.Close()
	text, _ := io.ReadAll(io.LimitReader(f, 4096)) // each further processor takes time to describe
	first, _, _ := strings.Cut(string(text), "\n\n")
	for line := range strings.Lines(first) {
		label, _, _ := strings.Cut(line, ":")
		if slices.Contains([]string{"model name", "stepping", "microcode", "flags", "Features", "CPU part"}, strings.TrimSpace(label)) {
			facts = append(facts, line)
		}
	}
	return facts
}

// base is a template's memory, which machines share until they write to it.
type base struct {
	file  *os.File // open until QEMU has it, and with it the lock that says that it is in use
	stamp template.Stamp
	pages extents
}

func openBase(ctx context.Context, stamp template.Stamp, memorySize int64) (*base, error) {
	if !stamp.Holds() {
		return nil, errors.New("the template has changed")
	}
	f, err := hostfs.LockShared(ctx, stamp.Path)
	if err != nil {
		return nil, err
	}
	t, err := readTrailer(f, memorySize)
	if err == nil && !stamp.Holds() {
		err = errors.New("the template has changed")
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return &base{file: f, stamp: stamp, pages: t.Pages}, nil
}

// Restore implements vm.Restorer. The machine is a vm.Saver.
func (d *Driver) Restore(ctx context.Context, spec vm.Spec, saved *os.File, share bool) (vm.Machine, error) {
	program, model, b, err := d.describe(ctx, spec)
	if err == nil {
		err = b.MakeDisks(spec)
	}
	if err != nil {
		return nil, err
	}
	t, err := readTrailer(saved, b.Memory)
	if err == nil && share {
		t.Pages = nil
		t.Base, err = template.StampOf(saved.Name())
	}
	m := &machine{model: model, size: b.Memory}
	if err == nil && t.Base.Path != "" {
		if m.base, err = openBase(ctx, t.Base, b.Memory); err == nil {
			defer m.base.file.Close()
		}
	}
	if err != nil {
		return nil, err
	}
	devices, theirs, err := vm.SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	if err := m.launch(program, append(model.arguments(b), "-incoming", fmt.Sprint("fd:", devicesFD)), spec.Lock, b.Volumes(), theirs); err != nil {
		devices.Close()
		return nil, err
	}
	m.revive = func() error {
		defer devices.Close()
		return m.load(saved, t, devices)
	}
	return m, nil
}

// load fills the memory, then the devices, which read it. QEMU then starts the processors by itself.
func (m *machine) load(saved *os.File, t trailer, devices io.Writer) error {
	if err := m.monitor.open(); err != nil {
		return err
	}
	if len(t.Pages) > 0 {
		mem, err := m.openMemory()
		if err != nil {
			return err
		}
		defer mem.file.Close()
		if err := t.Pages.each(saved, mem.write); err != nil {
			return err
		}
	}
	if _, err := devices.Write(t.Devices); err != nil {
		return err
	}
	<-m.monitor.resumed
	return nil
}
