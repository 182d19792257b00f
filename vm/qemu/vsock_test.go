//go:build linux && slow

package qemu

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mdlayher/vsock"

	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/vmtest"
)

// vsockDriver reaches its agents as a Mac does.
type vsockDriver struct{ qemu *Driver }

func overVsock(d *Driver) vm.Driver { return vsockDriver{d} }

func (d vsockDriver) Prepare(ctx context.Context) (vm.Info, error) { return d.qemu.Prepare(ctx) }

var vsockMachines atomic.Uint32

func (d vsockDriver) Start(ctx context.Context, spec vm.Spec) (vm.Machine, error) {
	// On any other machine, vsock may lead to a hypervisor that is not ours.
	if err := checkInside(); err != nil {
		return nil, err
	}
	m := d.qemu.model(true)
	m.cid = vsock.Host + vsockMachines.Add(1)
	machine, err := d.qemu.start(ctx, spec, m)
	if err != nil {
		return nil, err
	}
	return vsockMachine{machine, m.cid}, nil
}

type vsockMachine struct {
	vm.Machine
	cid uint32
}

// Connect dials until the agent listens. The serial port stays silent, and ends with QEMU.
func (m vsockMachine) Connect(ctx context.Context) (io.ReadWriteCloser, error) {
	serial, err := m.Machine.Connect(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		_, _ = serial.Read(make([]byte, 1))
		cancel(errors.New("the machine ended, or its agent chose the serial port"))
	}()
	for ctx.Err() == nil {
		if c, err := vsock.Dial(m.cid, wire.VsockPort, nil); err == nil {
			_, err = c.Write(wire.NewWake().Bytes())
			return c, err
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil, context.Cause(ctx)
}

// testGuestIsShutOut gives a guest's root no way to its agent, nor to the KVM that it runs on.
func testGuestIsShutOut(t *testing.T, d Driver) {
	dialer, err := os.ReadFile(outerDialer)
	testkit.Check(t, err)
	driver := overVsock(&d)
	image := vmtest.Unpack(t, driver, vmtest.Files(t, runtime.GOARCH), testkit.Entry{Name: "bin/dialer", Content: string(dialer), Mode: 0o755})
	g := vmtest.Boot(t, driver, vm.Spec{Dir: vmtest.TempDir(t), Image: image, CPUs: 1, Memory: 256 << 20, Disk: 1 << 30})

	const want = "loopback: itself reached, agent refused\nown address: itself reached, agent refused"
	if got := g.Sh(t, "dialer"); got != want {
		t.Errorf("a guest process that dials:\n%s\nwant:\n%s", got, want)
	}
	if got := g.Sh(t, "find /dev -name kvm -o -name vhost-vsock; grep -owE 'svm|vmx' /proc/cpuinfo || true"); got != "" {
		t.Errorf("a guest without virtualization has %q", got)
	}
}
