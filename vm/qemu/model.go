//go:build linux

package qemu

import (
	"fmt"
	"strconv"
	"strings"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm/board"
)

// model is a kind of QEMU machine: microvm on x86, and on arm64 what a Mac
// offers, which is virtio over PCI and no UART.
type model struct {
	arch string
	kvm  bool
	// If cid is set, the agent listens on vsock at that address, as on a Mac. Only tests set it.
	cid uint32
}

func (m model) platform() board.Platform {
	p := m.basePlatform()
	if m.cid != 0 { // with loopback, so that a test can dial the agent from inside
		p.Modules = append(p.Modules, "vmw_vsock_virtio_transport", "vsock_loopback")
		p.Parameters = append(p.Parameters, wire.VsockParameter)
	}
	return p
}

func (m model) basePlatform() board.Platform {
	// A panic reboots, which -no-reboot makes an exit.
	if m.arch == "arm64" {
		return board.Platform{Console: "hvc0", Modules: []string{"virtio_pci", "virtio_console", "virtio_balloon"}, Parameters: []string{"panic=-1"}}
	}
	p := board.Platform{
		Console: "ttyS0", Modules: []string{"virtio_mmio", "virtio_console", "virtio_balloon"},
		Parameters: []string{"panic=-1", "reboot=t", "no_timer_check"},
	}
	if m.emulatedX86() { // on a busy host it misses ticks, would blame the counter, and then keep time by the ticks
		p.Parameters = append(p.Parameters, "tsc=reliable")
		// QEMU 7.2 can leave garbage in the flags after cmpxchg16b, and the kernel panics if an interrupt comes just then.
		p.Parameters = append(p.Parameters, "clearcpuid=cx16")
	}
	return p
}

func (m model) emulatedX86() bool { return m.arch != "arm64" && !m.kvm }

// The descriptors that QEMU inherits, after the link and the lock.
const (
	monitorFD = 5 + iota
	wakeFD
	devicesFD // only when it is restored
	baseFD    // only when it is restored on a template's memory
)

// bootArguments is what a cold boot adds to arguments.
func (m model) bootArguments(b board.Board) []string {
	if m.emulatedX86() { // it cannot calibrate its time stamp counter, and hangs trying
		b.CommandLine += " tsc_early_khz=" + strconv.FormatUint(counterKHz(), 10)
	}
	// QEMU 7.2 can miss an interrupt as it enters a nested guest, until another one comes.
	// After a one-shot timer none does, and the machine stops for good; a periodic timer always sends the next.
	if m.emulatedX86() && b.Virtualization {
		b.CommandLine += " nohz=off highres=off"
	}
	return []string{"-kernel", b.Kernel, "-initrd", b.Initramfs, "-append", b.CommandLine}
}

// memoryArguments is the guest's memory: anonymous, or copy-on-write over the file at baseFD.
func memoryArguments(size int64, onBase bool) []string {
	if onBase {
		return []string{"-object", fmt.Sprintf("memory-backend-file,id=ram,size=%d,share=off,mem-path=/proc/self/fd/%d", size, baseFD)}
	}
	return []string{"-object", fmt.Sprintf("memory-backend-ram,id=ram,size=%d", size)}
}

// memoryStart is the guest's address for the first byte of its memory.
func (m model) memoryStart() uint64 {
	if m.arch == "arm64" {
		return 1 << 30
	}
	return 0
}

func (m model) arguments(b board.Board) []string {
	machine, cpu, accelerator := m.processor(b.Virtualization)
	args := []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		// Devices that are saved on their own come with neither a header nor a trailer.
		"-global", "migration.send-configuration=off", "-machine", machine + ",suppress-vmdesc=on,memory-backend=ram", "-cpu", cpu, "-accel", accelerator,
		"-smp", strconv.Itoa(b.CPUs), "-m", fmt.Sprintf("%dM", b.Memory>>20),
		"-chardev", fmt.Sprint("socket,id=monitor,fd=", monitorFD), "-mon", "monitor,mode=control",
		"-chardev", "stdio,id=console,signal=off", "-chardev", "socket,id=link,fd=3", "-chardev", fmt.Sprint("socket,id=wake,fd=", wakeFD),
		"-device", m.virtio("serial") + ",max_ports=3", "-device", "virtserialport,chardev=link,name=" + wire.PortName,
		"-device", "virtserialport,chardev=wake,name=" + wire.WakePortName,
		"-device", m.virtio("rng"), "-device", m.virtio("balloon") + ",free-page-reporting=on",
	}
	if m.arch == "arm64" {
		args = append(args, "-device", "virtconsole,chardev=console")
	} else {
		args = append(args, "-serial", "chardev:console")
	}
	if m.cid != 0 {
		args = append(args, "-device", fmt.Sprintf("%s,guest-cid=%d", m.onBus("vhost-vsock"), m.cid))
	}
	for _, d := range b.Disks {
		// A full host disk is an error in the guest. By default it would pause the machine for good.
		access := "discard=unmap,werror=report"
		if d.ReadOnly {
			access = "readonly=on"
		}
		args = append(args,
			"-drive", fmt.Sprintf("id=%s,if=none,format=raw,%s,file.filename=%s", d.Serial, access, strings.ReplaceAll(d.Path, ",", ",,")),
			"-device", fmt.Sprintf("%s,drive=%[2]s,serial=%[2]s", m.virtio("blk"), d.Serial))
	}
	return args
}

func (m model) virtio(device string) string { return m.onBus("virtio-" + device) }

func (m model) onBus(device string) string {
	if m.arch == "arm64" {
		return device + "-pci"
	}
	return device + "-device"
}

func (m model) processor(nested bool) (machine, cpu, accelerator string) {
	// With a thread per CPU, emulation races with the kernel patching its own code, and some boots panic.
	// The features left out make every copy, system call or task switch slower to emulate.
	cpu, accelerator = "max,la57=off,erms=off,smap=off,pku=off,mpx=off", "tcg,thread=single"
	if m.kvm {
		cpu, accelerator = "host", "kvm"
	}
	if m.arch != "arm64" {
		if !nested {
			cpu += ",vmx=off,svm=off"
		}
		return "microvm,rtc=on", cpu, accelerator
	}
	if machine = "virt,gic-version=max"; nested {
		machine += ",virtualization=on"
	}
	if !m.kvm {
		cpu = "cortex-a72" // "max" adds pointer authentication, which is very slow to emulate
	}
	return machine, cpu, accelerator
}
