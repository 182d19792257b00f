//go:build cgo

package vz

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	framework "github.com/Code-Hex/vz/v3"
	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/vm/board"
)

func checkHost() error {
	if supported, err := unix.SysctlUint32("kern.hv_support"); err != nil || supported != 1 {
		return errors.New("this Mac has no hypervisor, as when macOS itself runs in a VM; use a physical Mac")
	}
	return nil
}

// frameworkMachine keeps the framework's objects reachable, since their finalizers release them.
type frameworkMachine struct {
	*framework.VirtualMachine
	socket *framework.VirtioSocketDevice
	off    chan struct{}
}

func newHardware(b board.Board, identity string, input, output *os.File) (hardware, error) {
	config, err := configure(b, identity, input, output)
	if errors.Is(err, framework.ErrUnsupportedOSVersion) {
		return nil, fmt.Errorf("%w; VMs need macOS 12.3 or later", err)
	}
	if err != nil {
		return nil, err
	}
	if valid, err := config.Validate(); err != nil {
		return nil, err
	} else if !valid {
		return nil, errors.New("the framework refuses the configuration")
	}
	machine, err := framework.NewVirtualMachine(config)
	if err != nil {
		return nil, err
	}
	m := &frameworkMachine{VirtualMachine: machine, off: make(chan struct{})}
	go func() { // the channel's only reader
		defer close(m.off)
		for state := range machine.StateChangedNotify() {
			if state == framework.VirtualMachineStateStopped || state == framework.VirtualMachineStateError {
				return
			}
		}
	}()
	return m, nil
}

func configure(b board.Board, identity string, input, output *os.File) (*framework.VirtualMachineConfiguration, error) {
	loader, err := framework.NewLinuxBootLoader(b.Kernel, framework.WithCommandLine(b.CommandLine), framework.WithInitrd(b.Initramfs))
	if err != nil {
		return nil, err
	}
	cpus := min(uint(b.CPUs), framework.VirtualMachineConfigurationMaximumAllowedCPUCount())
	memory := min(uint64(b.Memory), framework.VirtualMachineConfigurationMaximumAllowedMemorySize())
	config, err := framework.NewVirtualMachineConfiguration(loader, cpus, memory)
	if err != nil {
		return nil, err
	}
	// No balloon: it frees nothing, and vz's accessor for it can crash.
	err = errors.Join(addPlatform(config, identity, b.Virtualization), addConsole(config, input, output), addDisks(config, b.Disks), addEntropyAndVsock(config))
	runtime.KeepAlive(loader)
	return config, err
}

func addPlatform(config *framework.VirtualMachineConfiguration, identity string, nested bool) error {
	var options []framework.GenericPlatformConfigurationOption
	if identity != "" {
		id, err := identifier(identity)
		if err != nil {
			return err
		}
		options = append(options, framework.WithGenericMachineIdentifier(id))
	}
	generic, err := framework.NewGenericPlatformConfiguration(options...)
	if err != nil {
		return err
	}
	if nested {
		if !framework.IsNestedVirtualizationSupported() {
			return errors.New("virtualization = true needs macOS 15 on an M3 or later; remove it from the settings")
		}
		if err := generic.SetNestedVirtualizationEnabled(true); err != nil {
			return err
		}
	}
	config.SetPlatformVirtualMachineConfiguration(generic)
	runtime.KeepAlive(generic)
	return nil
}

// identifier reads the file at path, or makes it. A machine restores only under the identifier that it was saved with.
func identifier(path string) (*framework.GenericMachineIdentifier, error) {
	if hostfs.Exists(path) {
		return framework.NewGenericMachineIdentifierWithDataPath(path)
	}
	id, err := framework.NewGenericMachineIdentifier()
	if err != nil {
		return nil, err
	}
	return id, os.WriteFile(path, id.DataRepresentation(), 0o600)
}

func addConsole(config *framework.VirtualMachineConfiguration, input, output *os.File) error {
	attachment, err := framework.NewFileHandleSerialPortAttachment(input, output)
	if err != nil {
		return err
	}
	port, err := framework.NewVirtioConsoleDeviceSerialPortConfiguration(attachment)
	if err != nil {
		return err
	}
	config.SetSerialPortsVirtualMachineConfiguration([]*framework.VirtioConsoleDeviceSerialPortConfiguration{port})
	runtime.KeepAlive(attachment)
	runtime.KeepAlive(port)
	return nil
}

func addDisks(config *framework.VirtualMachineConfiguration, disks []board.Disk) error {
	var devices []framework.StorageDeviceConfiguration
	for _, disk := range disks {
		// The other caching modes corrupt Linux file systems on Apple silicon.
		attachment, err := framework.NewDiskImageStorageDeviceAttachmentWithCacheAndSync(
			disk.Path, disk.ReadOnly, framework.DiskImageCachingModeCached, framework.DiskImageSynchronizationModeFsync)
		if err != nil {
			return fmt.Errorf("attach %s: %w", disk.Path, err)
		}
		device, err := framework.NewVirtioBlockDeviceConfiguration(attachment)
		if err != nil {
			return err
		}
		if err := device.SetBlockDeviceIdentifier(disk.Serial); err != nil {
			return err
		}
		devices = append(devices, device)
	}
	config.SetStorageDevicesVirtualMachineConfiguration(devices)
	return nil
}

func addEntropyAndVsock(config *framework.VirtualMachineConfiguration) error {
	entropy, err := framework.NewVirtioEntropyDeviceConfiguration()
	if err != nil {
		return err
	}
	socket, err := framework.NewVirtioSocketDeviceConfiguration()
	if err != nil {
		return err
	}
	config.SetEntropyDevicesVirtualMachineConfiguration([]*framework.VirtioEntropyDeviceConfiguration{entropy})
	config.SetSocketDevicesVirtualMachineConfiguration([]framework.SocketDeviceConfiguration{socket})
	runtime.KeepAlive(entropy)
	runtime.KeepAlive(socket)
	return nil
}

func (m *frameworkMachine) Start(saved string) (err error) {
	if saved == "" {
		err = m.VirtualMachine.Start()
	} else if err = m.restore(saved); err == nil {
		err = m.Resume()
	}
	if err != nil {
		return err
	}
	devices := m.SocketDevices()
	if len(devices) == 0 {
		return errors.New("the machine has no vsock device")
	}
	m.socket = devices[0]
	return nil
}

func (m *frameworkMachine) Dial(port uint32) (io.ReadWriteCloser, error) {
	connection, err := m.socket.Connect(port)
	if err != nil {
		return nil, err // not connection, a nil pointer that would not compare as nil
	}
	return connection, nil
}

// PowerOff cuts the power: the guest's kernel has no driver for the power button.
func (m *frameworkMachine) PowerOff() {
	if m.CanStop() {
		_ = m.Stop() // it fails if the machine stopped meanwhile
	}
}

func (m *frameworkMachine) Off() <-chan struct{} { return m.off }
