//go:build linux && slow

package qemu

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/board"
	"sandbox-mcp/vm/vmtest"
)

// What the outer VM holds for the tests that run in it.
const (
	outerProgram = "/nested/test"
	outerDialer  = "/nested/dialer"
	outerCache   = "/nested/cache"
	outerFiles   = "/nested/files"
	// outerToken has the value of tokenVariable, which is new for each run.
	outerToken    = "/nested/token"
	tokenVariable = "SANDBOX_MCP_NESTED"
)

// outerPatience is for all the inner tests, whose own timeouts cannot end a VM that has stopped.
const outerPatience = 15 * time.Minute

// innerTests need KVM or vsock, so they run only in the outer VM, where both are ours.
var innerTests = []struct {
	name string
	test func(*testing.T, Driver)
}{
	{"kvm", func(t *testing.T, d Driver) { conform(t, d, asIs) }},
	{"vsock", func(t *testing.T, d Driver) { conform(t, d, overVsock) }},
	{"guest", testGuestIsShutOut},
}

// TestSlowNested boots an emulated VM that can run VMs, and runs itself in there as an ordinary user.
func TestSlowNested(t *testing.T) {
	if os.Getenv(tokenVariable) != "" {
		d := innerDriver(t)
		for _, inner := range innerTests {
			t.Run(inner.name, func(t *testing.T) { inner.test(t, d) })
		}
		return
	}
	token := rand.Text()
	outer := bootOuter(t, token)
	outer.Sh(t, "chmod 666 /dev/kvm /dev/vhost-vsock && chown -R app "+outerCache)
	if timers := outer.Sh(t, "grep event_handler /proc/timer_list"); !strings.Contains(timers, "tick_handle_periodic") {
		t.Errorf("without a periodic timer, one missed interrupt stops the VM:\n%s", timers)
	}
	ctx, cancel := context.WithTimeout(t.Context(), outerPatience)
	defer cancel()
	for _, inner := range innerTests {
		t.Run(inner.name, func(t *testing.T) { runInside(ctx, t, outer, token) })
	}
}

// checkInside fails anywhere but in the VM that this run booted.
func checkInside() error {
	token, err := os.ReadFile(outerToken)
	if err != nil || len(token) == 0 || string(token) != os.Getenv(tokenVariable) {
		return errors.New("this runs only inside the VM that TestSlowNested boots")
	}
	return nil
}

func innerDriver(t *testing.T) Driver {
	t.Helper()
	testkit.Check(t, checkInside())
	agent, err := testkit.Agent(runtime.GOARCH)
	testkit.Check(t, err)
	d := Driver{Software: board.Software{Agent: agent, CacheDir: outerCache}, probePatience: 2 * testkit.Patience}
	info, err := d.Prepare(t.Context())
	testkit.Check(t, err)
	if !info.Accelerated {
		t.Fatalf("KVM was not found to work: %+v", info)
	}
	return d
}

// emulated is the driver as on a host without KVM, whose own may not nest.
type emulated struct{ qemu *Driver }

func (d emulated) Prepare(ctx context.Context) (vm.Info, error) { return d.qemu.Prepare(ctx) }

func (d emulated) Start(ctx context.Context, spec vm.Spec) (vm.Machine, error) {
	return d.qemu.start(ctx, spec, d.qemu.model(false))
}

func bootOuter(t *testing.T, token string) vmtest.Guest {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		testkit.Check(t, fmt.Errorf("%w an x86 build of QEMU to copy into the guest", testkit.ErrMissing))
	}
	d := newDriver(t, runtime.GOARCH)
	k, err := d.Software.Kernel(t.Context())
	testkit.Check(t, err)
	tests, err := testkit.GuestProgram(runtime.GOARCH, "test", "-c", "-tags=slow", "sandbox-mcp/vm/qemu")
	testkit.Check(t, err)
	dialer, err := testkit.GuestProgram(runtime.GOARCH, "build", "-tags=slow", "sandbox-mcp/vm/qemu/internal/dialer")
	testkit.Check(t, err)
	files := vmtest.Files(t, runtime.GOARCH)

	entries := append(hostQEMU(t),
		testkit.Entry{Name: outerToken, Content: token},
		testkit.Entry{Name: outerProgram, Content: string(tests), Mode: 0o755},
		testkit.Entry{Name: outerDialer, Content: string(dialer), Mode: 0o755})
	entries = append(entries, copies(t, files, outerFiles, "*")...)
	kernelDir := filepath.Dir(k.Image)
	entries = append(entries, copies(t, kernelDir, outerCache+strings.TrimPrefix(kernelDir, d.Software.CacheDir), "*", "*/*.ko")...)
	return vmtest.Boot(t, emulated{&d}, vm.Spec{
		Dir: vmtest.TempDir(t), Image: vmtest.Unpack(t, emulated{&d}, files, entries...),
		CPUs: 1, Memory: 3 << 30, Disk: 8 << 30, Virtualization: true,
	})
}

// runInside runs the test of t's name in the outer VM.
func runInside(ctx context.Context, t *testing.T, outer vmtest.Guest, token string) {
	t.Helper()
	script := fmt.Sprintf("CI=true %s=%s %s=%s %s -test.v -test.timeout=12m -test.run='^%s$' 2>&1",
		tokenVariable, token, vmtest.FilesVariable, outerFiles, outerProgram, t.Name())
	stream, err := wire.Run.Open(ctx, outer, wire.RunRequest{Command: wire.Command{Script: script, User: "app"}})
	testkit.Check(t, err)
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	var output strings.Builder
	_, err = stream.WriteTo(io.MultiWriter(&output, t.Output()))
	status, ended := wire.Run.Result(stream)
	if err = errors.Join(err, ended, ctx.Err()); err != nil {
		t.Fatal(outer.Explain(err))
	}
	if status != 0 || !strings.Contains(output.String(), "--- PASS: "+t.Name()+" ") {
		t.Errorf("it did not pass inside the VM: status %d", status)
	}
}
