//go:build linux

package boot

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell/proc"
)

// The descriptors that a container's agent inherits: the stream, the machine's
// lock, which it only holds, and its own program.
const (
	streamFD = 3 + iota
	lockFD
	programFD
)

// container is a set of new namespaces in which the host's files are still visible.
type container struct{}

func (*container) CloseVolumes()   {}
func (*container) OwnKernel() bool { return false }

func (*container) Connect() (io.ReadWriteCloser, error) {
	unix.CloseOnExec(streamFD)
	unix.CloseOnExec(lockFD)
	unix.Close(programFD)
	if err := unix.SetNonblock(streamFD, true); err != nil {
		return nil, err
	}
	stream := os.NewFile(streamFD, "link")
	if !slices.Contains(os.Args, pipedArgument) {
		return stream, nil
	}
	err := unix.SetNonblock(lockFD, true)
	return struct {
		io.ReadCloser
		io.Writer
	}{stream, os.NewFile(lockFD, "link")}, err
}

func (*container) Enter(req wire.SetupRequest) (proc.Options, error) {
	options := proc.Options{Confine: confineCommands, SingleID: req.Volumes.SingleID, MaxProcesses: req.MaxProcesses}
	unix.Umask(0o022)
	if err := enterContainer(req.Volumes, req.Bare); errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EINVAL) {
		return options, fmt.Errorf("%w; %s", err, wire.NamespaceAdvice)
	} else if err != nil {
		return options, err
	}
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return options, err
	}
	return options, confineAgent(req.Volumes.SingleID)
}

// hostFolders holds folders of the host open, so that they can be mounted by a
// user who could not walk to them. None may stay open once commands run.
type hostFolders struct {
	fds []int
	err error
}

func (h *hostFolders) open(path string) string {
	if path == "" {
		return ""
	}
	fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		h.err = errors.Join(h.err, fmt.Errorf("open %s: %w", path, err))
		return ""
	}
	h.fds = append(h.fds, fd)
	return fmt.Sprintf("/proc/self/fd/%d", fd)
}

func (h *hostFolders) close() {
	for _, fd := range h.fds {
		unix.Close(fd)
	}
}

func enterContainer(v wire.Volumes, bare bool) error {
	var host hostFolders
	defer host.close()
	vols := volumes{image: host.open(v.Image), system: host.open(v.System), data: host.open(v.Data)}
	toolchains := map[string]string{}
	for _, path := range v.Toolchains {
		toolchains[path] = host.open(path)
	}
	if host.err != nil {
		return host.err
	}
	if !v.SingleID { // started by root, whose id is not mapped
		if err := errors.Join(syscall.Setgroups(nil), syscall.Setresgid(0, 0, 0), syscall.Setresuid(0, 0, 0)); err != nil {
			return fmt.Errorf("become the container's root: %w", err)
		}
	}
	if err := errors.Join(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""), startLoopback()); err != nil {
		return err
	}

	r := &root{overlay: "userxattr", bare: bare}
	r.dir = r.mkdir(vols.system, "root")
	r.assemble(vols)
	for _, tree := range v.HostTrees {
		r.layers(tree, vols.image+"/"+wire.ImageRoot+tree+":"+tree, vols.system+"/trees/"+url.PathEscape(tree))
	}
	for _, path := range v.Toolchains {
		// Unlike a bind mount, an overlay does not lead to the sockets below it.
		r.mount(path, "overlay", unix.MS_RDONLY, "lowerdir="+toolchains[path]+":"+r.mkdir(vols.system, "empty")+",userxattr")
	}
	if v.Image != "" {
		r.containerDevices(v.Limits.Memory)
		r.protectAgent()
		Volumes = []string{r.holdReadOnly(vols.system), r.holdReadOnly(vols.data)}
	}
	if r.err != nil {
		return r.err
	}
	if err := os.Chdir(r.dir); err != nil {
		return err
	}
	if err := errors.Join(changeRoot(), os.Chdir("/")); err != nil {
		return fmt.Errorf("leave the host's files: %w", err)
	}
	return nil
}

// changeRoot makes the working directory the root, with no way back.
func changeRoot() error {
	err := unix.PivotRoot(".", ".")
	if err == nil {
		return unix.Unmount(".", unix.MNT_DETACH)
	}
	if !slices.Contains(os.Args, pipedArgument) {
		return err
	}
	// Docker's seccomp profile refuses a pivot. What is covered instead is only the engine's container.
	return errors.Join(unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."))
}

func (r *root) containerDevices(memory int64) {
	r.mount("/dev", "tmpfs", unix.MS_NOSUID, "mode=755,size=1m")
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		if r.err == nil {
			r.err = os.WriteFile(r.dir+"/dev/"+name, nil, 0o644)
		}
		r.mountAt(r.dir+"/dev/"+name, "/dev/"+name, "bind", unix.MS_BIND, "")
	}
	r.furnishDev()
	if memory > 0 { // no kill frees its files, so they must not take it all
		r.mountAt(r.dir+"/dev/shm", "", "tmpfs", unix.MS_REMOUNT|noDevices, fmt.Sprint("size=", memory/2))
	}

	r.makeReadOnly("/proc/sys")
	if _, err := os.Stat(r.dir + "/proc/keys"); err == nil { // it would list the host user's
		r.mountAt(r.dir+"/proc/keys", "/dev/null", "bind", unix.MS_BIND, "")
	}
	_ = unix.Mount("sysfs", r.mountPoint("/sys"), "sysfs", readOnly, "") // refused where the host hides parts of its own
}

const readOnly = unix.MS_RDONLY | noDevices | unix.MS_NOEXEC

// makeReadOnly takes a folder of the new /proc, where the image chooses nothing.
func (r *root) makeReadOnly(path string) {
	r.mountAt(r.dir+path, r.dir+path, "bind", unix.MS_BIND, "")
	r.mountAt(r.dir+path, "", "bind", unix.MS_BIND|unix.MS_REMOUNT|readOnly, "")
}

// protectAgent makes the agent's folder in /proc read-only, since its owner is the commands' user too.
func (r *root) protectAgent() {
	_, _ = OOMScore() // while it still can be opened; its user deals with a failure
	r.makeReadOnly("/proc/1")
}

func (r *root) holdReadOnly(dir string) (path string) {
	fd := r.hold(dir)
	if r.err == nil {
		r.err = unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	}
	return fmt.Sprintf("/proc/self/fd/%d", fd)
}
