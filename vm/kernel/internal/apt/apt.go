// Package apt has a Debian host's apt fetch Debian 13's current cloud kernel,
// signature checked, from the host's own mirror. It needs no privileges and
// leaves apt's state on the host alone.
package apt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sandbox-mcp/internal/progress"
)

const (
	suite   = "trixie"
	keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
)

// overrides drops the host's hooks and preferences. Its proxies, logins and
// certificates still apply.
const overrides = `#clear APT::Update;
#clear APT::Default-Release;
#clear APT::Architectures;
APT::Update::Error-Mode "any";
Dir::Etc::SourceParts "/dev/null";
Dir::Etc::Preferences "/dev/null";
Dir::Etc::PreferencesParts "/dev/null";
Dir::State::status "/dev/null";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Cache::srcpkgcache "";
`

// ErrUnavailable is returned, before any use of the network, on a host that is
// not Debian, cannot verify Debian 13 or has no mirror.
var ErrUnavailable = errors.New("this host's apt cannot fetch from Debian 13")

// Download fetches the kernel package for arch, which need not be the host's,
// and returns its path. It fills the empty folder dir with that and apt's lists.
func Download(ctx context.Context, arch, dir string) (string, error) {
	mirrors, err := hostMirrors(ctx)
	if err != nil {
		return "", err
	}
	apt, err := newPrivate(mirrors, arch, dir)
	if err != nil {
		return "", err
	}
	progress.Step(ctx, "Looking up Debian's current kernel")
	if _, err := apt.output(ctx, "apt-get", "update"); err != nil {
		return "", err
	}
	// The metapackage depends first on the current versioned package.
	name, err := apt.field(ctx, "linux-image-cloud-"+arch, "Depends")
	if err != nil {
		return "", err
	}
	size, err := apt.field(ctx, name, "Size")
	if err != nil {
		return "", err
	}
	if err := apt.run(ctx, newStatus(ctx, size), "apt-get", "-qq", "-o", "APT::Status-Fd=1", "download", name); err != nil {
		return "", err
	}
	entries, err := os.ReadDir(apt.dir)
	if err != nil {
		return "", err
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".deb") {
			return filepath.Join(apt.dir, entry.Name()), nil
		}
	}
	return "", fmt.Errorf("apt-get did not download %s", name)
}

// newPrivate sets up an apt in dir that knows only Debian 13 for arch.
func newPrivate(m mirrors, arch, dir string) (client, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return client{}, err
	}
	config, sources, lists := filepath.Join(dir, "apt.conf"), filepath.Join(dir, "sources.list"), filepath.Join(dir, "lists")
	err = errors.Join(
		os.WriteFile(config, []byte(overrides), 0o600),
		os.WriteFile(sources, []byte(m.sourceList()), 0o600),
		os.MkdirAll(filepath.Join(lists, "partial"), 0o700),
	)
	return client{dir: dir, options: []string{
		"-c", config,
		"-o", "APT::Architecture=" + arch,
		"-o", "APT::Architectures=" + arch,
		"-o", "Dir::Etc::SourceList=" + sources,
		"-o", "Dir::State::Lists=" + lists,
		"-o", "Dir::Cache=" + dir,
	}}, err
}
