//go:build linux

package boot

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell/proc"
)

// virtualMachine is a kernel that has just started the agent from its initramfs.
type virtualMachine struct{}

func startVM() (*virtualMachine, error) {
	r := &root{}
	r.mount("/dev", "devtmpfs", unix.MS_NOSUID, "")
	r.mount("/proc", "proc", noDevices, "")
	r.mount("/sys", "sysfs", noDevices, "")
	if r.err != nil {
		return nil, r.err
	}
	modules, _ := filepath.Glob("/modules/*.ko") // in load order
	for _, path := range modules {
		// A module may be for a processor that this one is not. What is needed shows when its device is missing.
		if err := loadModule(path); err != nil {
			fmt.Fprintf(os.Stderr, "agent: load %s: %v\n", path, err)
		}
		os.Remove(path)
	}
	return &virtualMachine{}, nil
}

func loadModule(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.FinitModule(int(f.Fd()), "", 0)
}

// CloseVolumes freezes the volumes, which unlike a sync also empties their
// journals: an image's disk is mounted read-only, where none can be replayed.
func (*virtualMachine) CloseVolumes() {
	const freeze = 0xc0045877 // FIFREEZE
	unix.Sync()
	for _, path := range []string{"/", wire.Workspace, KeptDir} {
		if f, err := os.Open(path); err == nil {
			_ = unix.IoctlSetInt(int(f.Fd()), freeze, 0) // refused by an overlay, whose volume KeptDir is on
			f.Close()
		}
	}
}

func (*virtualMachine) OwnKernel() bool { return true }

func (*virtualMachine) Connect() (io.ReadWriteCloser, error) {
	if slices.Contains(os.Environ(), wire.VsockParameter) {
		return connectVsock()
	}
	return connectSerial()
}

// findDevice waits for the device whose file in sysfs holds want, and returns its node.
func findDevice(pattern, want string) (string, error) {
	for start := time.Now(); time.Since(start) < 30*time.Second; time.Sleep(time.Millisecond) {
		files, _ := filepath.Glob(pattern)
		for _, file := range files {
			device := "/dev/" + filepath.Base(filepath.Dir(file))
			if have, _ := os.ReadFile(file); strings.TrimSpace(string(have)) == want && unix.Access(device, 0) == nil {
				return device, nil
			}
		}
	}
	return "", fmt.Errorf("the machine has no device %q", want)
}

func (*virtualMachine) Enter(req wire.SetupRequest) (options proc.Options, _ error) {
	r := &root{dir: "/root", overlay: "redirect_dir=off,metacopy=off,index=off", bare: req.Bare}
	r.mkdir(r.dir)
	vols := volumes{data: r.disk(req.Volumes.Data, true)}
	if req.Volumes.Image != "" {
		vols.image, vols.system = r.disk(req.Volumes.Image, false), r.disk(req.Volumes.System, true)
	}
	r.assemble(vols)
	if vols.image != "" {
		r.bind("/dev", "/dev")
		r.furnishDev()
		r.bind("/sys", "/sys")
		r.mount("/sys/fs/cgroup", "cgroup2", noDevices, "")
	}
	if err := errors.Join(r.err, startLoopback()); err != nil {
		return options, err
	}
	// An initramfs cannot be pivoted away from.
	if err := errors.Join(os.Chdir(r.dir), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), os.Chdir("/")); err != nil {
		return options, fmt.Errorf("enter the root file system: %w", err)
	}
	if vols.image == "" {
		return options, nil
	}
	const files = 1 << 20 // the kernel starts init with too few for builds and servers
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: files, Max: files}); err != nil {
		return options, err
	}
	var err error
	options.Cgroup, err = commandsCgroup(req.MaxProcesses)
	return options, err
}

// commandsCgroup bounds the commands' processes, and leaves the agent outside.
func commandsCgroup(maxProcesses int) (*os.File, error) {
	const dir = "/sys/fs/cgroup/commands"
	err := errors.Join(
		os.WriteFile("/sys/fs/cgroup/cgroup.subtree_control", []byte("+pids"), 0),
		os.Mkdir(dir, 0o755),
		os.WriteFile(dir+"/pids.max", []byte(strconv.Itoa(maxProcesses)), 0))
	if err != nil {
		return nil, fmt.Errorf("limit processes: %w", err)
	}
	return os.Open(dir)
}

// disk mounts the disk with the given serial number, and returns where.
func (r *root) disk(serial string, writable bool) string {
	dir := r.mkdir("/volumes", serial)
	if r.err != nil {
		return dir
	}
	var device string
	device, r.err = findDevice("/sys/block/vd*/serial", serial)
	if !writable {
		r.mountAt(dir, device, "ext4", unix.MS_RDONLY, "noload")
		return dir
	}
	r.mountAt(dir, device, "ext4", unix.MS_NOATIME, "discard,no_prefetch_block_bitmaps")
	if r.err == nil {
		r.err = growToFill(dir, device)
	}
	r.mountAt(dir, device, "ext4", unix.MS_REMOUNT|unix.MS_NOATIME, "noinit_itable") // only now: see package disk
	return dir
}

// growToFill grows a file system to its disk's size. The host has no tool for that on a Mac.
func growToFill(dir, device string) error {
	const resizeFS, blockSize = 0x40086610, 4096 // EXT4_IOC_RESIZE_FS
	text, err := os.ReadFile("/sys/block/" + filepath.Base(device) + "/size")
	if err != nil {
		return err
	}
	sectors, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	if err != nil {
		return err
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	blocks := sectors * 512 / blockSize
	// One that has ever met a write error, as on a full host disk, refuses with EPERM, and works at the size that it has.
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), resizeFS, uintptr(unsafe.Pointer(&blocks))); errno != 0 && errno != unix.EPERM {
		return fmt.Errorf("grow the file system on %s: %w", device, errno)
	}
	return nil
}
