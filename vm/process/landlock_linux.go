package process

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/inside"
	"sandbox-mcp/vm"
)

// The versions of Landlock that matter.
const (
	stopsTruncation = 3 // Linux 6.2, and the least that keeps the host's files whole
	scopesSignals   = 6 // Linux 6.12
)

func landlockVersion() (int, error) {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	return int(version), judgeLandlock(int(version), errno)
}

func judgeLandlock(version int, errno unix.Errno) error {
	switch {
	case errno == unix.EOPNOTSUPP:
		return errors.New("the kernel has Landlock turned off; add landlock to lsm= on its command line, and restart")
	case errno != 0:
		return fmt.Errorf("the kernel offers no Landlock (%w); it takes Linux 6.2 or later, built with CONFIG_SECURITY_LANDLOCK", errno)
	case version < stopsTruncation:
		return fmt.Errorf("version %d of Landlock lets a sandbox empty the host's files; it takes Linux 6.2 or later", version)
	}
	return nil
}

// Rights to files.
const (
	listing     = unix.LANDLOCK_ACCESS_FS_READ_DIR
	reading     = listing | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_EXECUTE
	usingDevice = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	everything  = unix.LANDLOCK_ACCESS_FS_TRUNCATE<<1 - 1
	owning      = everything &^ (unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK)
	ofFiles     = usingDevice | unix.LANDLOCK_ACCESS_FS_EXECUTE // the rest concern folders
)

// hostFacts is what programs read besides vm.HostSettings, where they have no /etc and /proc of their own.
var hostFacts = []string{
	"/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/hosts", "/etc/host.conf", "/etc/gai.conf", "/etc/bash.bashrc",
	"/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/uptime", "/proc/loadavg", "/proc/version", "/proc/filesystems",
	"/proc/sys/kernel/osrelease", "/proc/sys/kernel/pid_max", "/proc/sys/kernel/random", "/proc/sys/vm", "/proc/sys/net/core/somaxconn",
	"/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm/transparent_hugepage",
}

var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"}

// restrictFiles puts the calling thread under Landlock, and reports whether that keeps signals in as well.
func (p plan) restrictFiles() (scoped bool, _ error) {
	version, err := landlockVersion()
	if err != nil {
		return false, err
	}
	attr := unix.LandlockRulesetAttr{Handled_access_fs: everything}
	if scoped = cmp.Or(p.LandlockVersion, version) >= scopesSignals; scoped {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return false, fmt.Errorf("make a Landlock rule set: %w", errno)
	}
	defer unix.Close(int(fd))

	var facts []string
	for _, pattern := range slices.Concat(vm.HostSettings, hostFacts) {
		matches, _ := filepath.Glob(pattern) // the patterns are well formed
		facts = append(facts, matches...)
	}
	system := without(resolved(append(programFolders(), facts...)), append(resolved([]string{os.Getenv("HOME")}), p.Private...))
	for rights, paths := range map[uint64][]string{
		reading:     slices.Concat(system, without(p.Toolchains, p.Private), []string{self}),
		listing:     {"/proc", p.volumes().System, p.volumes().Data}, // to find the sandbox's processes, and add up its files
		usingDevice: resolved(devices),
		owning:      p.volumes().Native().All(),
	} {
		for _, path := range paths {
			if err := grant(fd, path, rights); err != nil && (rights != reading || path == self) {
				return false, fmt.Errorf("let the sandbox use %s: %w", path, err)
			}
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, fd, 0, 0); errno != 0 {
		return false, fmt.Errorf("apply the Landlock rules: %w", errno)
	}
	return scoped, nil
}

// grant adds a rule for path and all below it.
func grant(ruleset uintptr, path string, rights uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if !inside.Folder(path, "/proc") { // there a file that nobody holds comes back as another, with no rule
		defer unix.Close(fd)
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= ofFiles
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(fd)}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// without returns what covers trees but not hidden. Landlock has no rule that
// denies, so a folder with something hidden in it gives way to its entries.
func without(trees, hidden []string) (kept []string) {
	for _, tree := range trees {
		switch {
		case slices.Contains(hidden, tree):
		case !slices.ContainsFunc(hidden, func(path string) bool { return inside.Folder(path, tree) }):
			kept = append(kept, tree)
		default:
			entries, _ := os.ReadDir(tree) // what cannot be listed stays out
			for _, entry := range entries {
				if entry.Type()&os.ModeSymlink == 0 {
					kept = append(kept, without([]string{filepath.Join(tree, entry.Name())}, hidden)...)
				}
			}
		}
	}
	return kept
}
