//go:build linux

package container

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sandbox-mcp/vm"
)

var emptyFolders = []string{
	"/etc", "/home", "/opt", "/mnt", "/srv", "/run", "/run/lock", "/var", "/var/lib", "/var/log", "/var/cache", "/var/cache/debconf",
	"/var/lib/apt", "/var/lib/apt/lists", "/var/cache/apt", "/var/log/apt",
	"/var/spool", "/var/mail", "/proc", "/sys", "/dev", "/workspace",
}

// isPrivate is for keys that were left readable among the certificates.
func isPrivate(path string) bool {
	return strings.HasPrefix(path, "/etc/") && (strings.HasSuffix(path, ".key") || strings.HasSuffix(path, "-key.pem"))
}

func (b *layerBuilder) addSettings() (err error) {
	for _, dir := range emptyFolders {
		err = errors.Join(err, b.mkdir(dir, 0o755))
	}
	for dir, mode := range map[string]fs.FileMode{"/root": 0o700, "/tmp": 0o777 | fs.ModeSticky, "/var/tmp": 0o777 | fs.ModeSticky} {
		err = errors.Join(err, b.mkdir(dir, mode))
	}
	for _, pattern := range vm.HostSettings {
		paths, _ := filepath.Glob(pattern) // the patterns are well formed
		for _, path := range paths {
			err = errors.Join(err, b.makeParents(path), b.copy(path))
		}
	}
	err = errors.Join(err, b.addAptSources())
	for path, content := range map[string]string{
		"/etc/passwd":        "root:x:0:0:root:/root:/bin/sh\n" + systemAccounts("/etc/passwd", 7),
		"/etc/group":         "root:x:0:\n" + systemAccounts("/etc/group", 3),
		"/etc/nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n",
	} {
		err = errors.Join(err, b.write(path, 0o644, strings.NewReader(content)))
	}
	return errors.Join(err, os.Symlink("/run", b.root+"/var/run"), os.Symlink("/run/lock", b.root+"/var/lock"),
		os.Symlink("/proc/self/mounts", b.root+"/etc/mtab"))
}

// addAptSources copies the host's lists of repositories without their logins.
func (b *layerBuilder) addAptSources() (err error) {
	login := regexp.MustCompile(`://[^/@\s]*@`)
	lists, _ := filepath.Glob("/etc/apt/sources.list.d/*")
	for _, path := range append(lists, "/etc/apt/sources.list") {
		if info, _ := os.Stat(path); info != nil && info.Mode().IsRegular() && public(info) {
			text, unread := os.ReadFile(path)
			err = errors.Join(err, unread, b.makeParents(path), b.write(path, 0o644, bytes.NewReader(login.ReplaceAll(text, []byte("://")))))
		}
	}
	return err
}

func (b *layerBuilder) makeParents(path string) error {
	dir := filepath.Dir(path)
	if dir == "/" {
		return nil
	}
	return errors.Join(b.makeParents(dir), b.mkdir(dir, 0o755))
}

// systemAccounts returns the first columns of the rows of passwd or group that are neither root nor people.
func systemAccounts(file string, columns int) string {
	const firstPerson, nobody = 1000, 65534
	text, _ := os.ReadFile(file)
	var rows strings.Builder
	for line := range strings.Lines(string(text)) {
		row := strings.Split(strings.TrimSpace(line), ":")
		if len(row) <= 3 || len(row) < columns {
			continue
		}
		if id, _ := strconv.Atoi(row[2]); (id > 0 && id < firstPerson) || id == nobody {
			kept := slices.Concat(row[:1], []string{"x"}, row[2:columns], make([]string, max(0, 4-columns)))
			rows.WriteString(strings.Join(kept, ":") + "\n")
		}
	}
	return rows.String()
}
