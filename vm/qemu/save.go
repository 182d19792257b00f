//go:build linux

package qemu

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"sandbox-mcp/vm/template"
)

// A saved machine is a sparse file: pages at their places in the guest's
// memory, and from the end of that memory on, a trailer as JSON.
type trailer struct {
	Devices []byte  // as QEMU migrates them
	Pages   extents // those that the file has; the others are Base's, or zeros
	Base    template.Stamp
}

func readTrailer(saved *os.File, memorySize int64) (t trailer, _ error) {
	if err := json.NewDecoder(io.NewSectionReader(saved, memorySize, math.MaxInt32)).Decode(&t); err != nil {
		return t, fmt.Errorf("read the saved machine: %w", err)
	}
	return t, nil
}

// Save implements vm.Saver.
func (m *machine) Save(to *os.File) error { return m.save(to, true) }

// Fork implements vm.Saver.
func (m *machine) Fork() (*os.File, error) {
	f, err := memoryFile()
	if err == nil {
		if err = m.save(f, false); err != nil {
			f.Close()
			return nil, err
		}
	}
	return f, err
}

func memoryFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("saved", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd)), nil
}

// save leaves out the base's pages, unless whole is set or the base has gone from its place.
func (m *machine) save(to *os.File, whole bool) error {
	m.saving.RLock()
	defer m.saving.RUnlock()
	mem, err := m.openMemory()
	if err != nil {
		return err
	}
	defer mem.file.Close()
	// Bytes that were already on their way to the guest may still arrive, and change its ports and memory.
	for range 8 {
		before, err := m.saveDevices()
		if err != nil {
			return err
		}
		t, err := m.saveMemory(mem, to, whole)
		if err != nil {
			return err
		}
		if t.Devices, err = m.saveDevices(); err != nil {
			return err
		}
		if bytes.Equal(serialState(before), serialState(t.Devices)) {
			return json.NewEncoder(io.NewOffsetWriter(to, m.size)).Encode(t)
		}
	}
	return errors.New("the machine kept changing while it was paused")
}

// serialState is the part of the devices' state from the serial ports to the next
// device. Other parts differ from one save to the next, since KVM's clocks run on.
func serialState(devices []byte) []byte {
	devices = devices[max(0, bytes.Index(devices, []byte("virtio-console"))):]
	ports, _, _ := bytes.Cut(devices, []byte("virtio-rng"))
	return ports
}

func (m *machine) saveMemory(mem *memory, to *os.File, whole bool) (t trailer, err error) {
	if err := to.Truncate(0); err != nil {
		return t, err
	}
	pages, err := mem.written()
	if err != nil {
		return t, err
	}
	if m.base != nil && !whole && m.base.stamp.Holds() {
		_, err = mem.copyTo(to, pages)
		return trailer{Pages: pages, Base: m.base.stamp}, err // zeros too, since they hide the base's pages
	}
	if m.base != nil {
		pages = pages.union(m.base.pages)
	}
	t.Pages, err = mem.copyTo(to, pages)
	return t, err
}

// saveDevices uses the one command that saves them without the memory. It is not tied to Xen.
func (m *machine) saveDevices() ([]byte, error) {
	f, err := memoryFile()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if _, err := m.monitor.run("xen-save-devices-state", arguments{Filename: f.Name(), Live: new(bool)}); err != nil {
		return nil, err
	}
	return io.ReadAll(f)
}
