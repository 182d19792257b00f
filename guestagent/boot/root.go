//go:build linux

package boot

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/wire"
)

// root assembles a root file system at dir, before any command runs. After the
// first failure its methods do nothing, and err has the cause.
type root struct {
	dir     string
	overlay string // options that overlayfs needs in this kind of machine
	bare    bool   // see wire.SetupRequest
	err     error
}

// volumes is where the volumes can be reached meanwhile.
type volumes struct{ image, system, data string }

// mkdir makes folders on a volume, outside the sandbox's reach, and returns the last.
func (r *root) mkdir(parts ...string) string {
	path := strings.Join(parts, "/")
	if r.err == nil {
		r.err = os.MkdirAll(path, 0o755)
	}
	return path
}

// mountPoint makes path a real folder of the new root. The image chose what is
// there, so a link is replaced, never followed.
func (r *root) mountPoint(path string) string {
	claim(path)
	dir := r.dir
	for name := range strings.FieldsFuncSeq(path, func(c rune) bool { return c == '/' }) {
		dir += "/" + name
		if info, err := os.Lstat(dir); r.err == nil && (err != nil || !info.IsDir()) {
			os.Remove(dir)
			r.err = os.Mkdir(dir, 0o755)
		}
	}
	return dir
}

func (r *root) mountAt(target, source, fstype string, flags uintptr, options string) {
	if r.err != nil {
		return
	}
	if err := unix.Mount(source, target, fstype, flags, options); err != nil {
		r.err = fmt.Errorf("mount %s on %s: %w", fstype, filepath.Join("/", strings.TrimPrefix(target, r.dir)), err)
	}
}

func (r *root) mount(path, fstype string, flags uintptr, options string) {
	r.mountAt(r.mountPoint(path), fstype, fstype, flags, options)
}

func (r *root) bind(path, source string) {
	r.mountAt(r.mountPoint(path), source, "bind", unix.MS_BIND, "")
}

// layers mounts a writable layer, kept in the folder store, over lower.
func (r *root) layers(path, lower, store string) {
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,%s", lower, r.mkdir(store, "upper"), r.mkdir(store, "work"), r.overlay)
	r.mount(path, "overlay", 0, options)
	r.holdUpper(path, store+"/upper")
}

// caches are the package managers' downloads. They are on the data volume, so they outlast a reset.
var caches = map[string]struct{ path, ifExists string }{
	"apt": {"/var/cache/apt/archives", "/etc/apt"},
	"apk": {"/var/cache/apk", "/etc/apk"},
	"dnf": {"/var/cache/dnf", "/etc/dnf"},
	"pip": {"/root/.cache/pip", "/root"},
	"npm": {"/root/.npm", "/root"},
}

const noDevices = unix.MS_NOSUID | unix.MS_NODEV

// assemble mounts what every sandbox has, apart from /dev. A machine with no
// image gets its data volume as a bare root, to unpack one into.
func (r *root) assemble(v volumes) {
	if v.image == "" {
		r.bind("/", r.mkdir(v.data, wire.ImageRoot))
		return
	}
	r.holdImage(v.image)
	r.layers("/", v.image+"/"+wire.ImageRoot, v.system)
	r.mount("/proc", "proc", noDevices|unix.MS_NOEXEC, "")
	if !r.bare {
		r.bind(wire.Workspace, r.mkdir(v.data, "workspace"))
	}
	r.mount(ScratchDir, "tmpfs", noDevices, "mode=755,size=128m")
	r.bind(KeptDir, r.mkdir(v.system, "kept"))
	for name, cache := range caches {
		if info, err := os.Lstat(r.dir + cache.ifExists); err == nil && info.IsDir() && !r.bare {
			r.bind(cache.path, r.mkdir(v.data, "cache", name))
		}
	}
	if tmp := r.dir + "/tmp"; r.err == nil && !r.bare && os.Mkdir(tmp, 0o755) == nil {
		r.err = unix.Chmod(tmp, 0o1777)
	}
}

// furnishDev adds what is the same on any /dev.
func (r *root) furnishDev() {
	r.mount("/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620")
	r.mount("/dev/shm", "tmpfs", noDevices, "mode=1777")
	for name, target := range map[string]string{
		"fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2", "ptmx": "pts/ptmx",
	} {
		if path := r.dir + "/dev/" + name; r.err == nil {
			os.Remove(path)
			r.err = os.Symlink(target, path)
		}
	}
}
