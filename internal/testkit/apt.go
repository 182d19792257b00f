package testkit

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// debianSource returns the mirror and the suite that the machine's apt uses.
func debianSource() (mirror, suite string, err error) {
	if err := Need("apt-get"); err != nil {
		return "", "", err
	}
	targets, err := output(exec.Command("apt-get", "indextargets", "--format", "$(REPO_URI) $(SUITE) $(CODENAME) $(LABEL)", "Identifier: Packages"))
	if err != nil {
		return "", "", err
	}
	for line := range strings.Lines(targets) {
		// Suites with a dash, such as -updates, are not whole.
		if f := strings.Fields(line); len(f) == 4 && !strings.Contains(f[1], "-") && (f[3] == "Debian" || f[3] == "Ubuntu") {
			return f[0], f[2], nil
		}
	}
	return "", "", fmt.Errorf("%w a Debian or Ubuntu mirror in apt's lists (try `apt-get update`)", ErrMissing)
}

// aptSettings keeps apt's state in one folder and turns off the machine's hooks,
// so that any user can fetch for any architecture and nothing else changes.
const aptSettings = `
#clear APT::Update;
#clear APT::Architectures;
#clear Acquire::IndexTargets::deb::DEP-11;
APT::Architecture "%[2]s";
APT::Architectures { "%[2]s"; };
APT::Sandbox::User "root";
Acquire::Languages "none";
Dir::Cache "%[1]s";
Dir::State::Lists "%[1]s/lists";
Dir::State::status "/dev/null";
Dir::Etc::SourceList "%[1]s/sources.list";
Dir::Etc::SourceParts "-";
`

// downloadPackage fetches a package into the empty folder dir and returns its path.
func downloadPackage(dir, name, arch string) (string, error) {
	mirror, suite, err := debianSource()
	if err != nil {
		return "", err
	}
	if err := errors.Join(
		os.MkdirAll(filepath.Join(dir, "lists", "partial"), 0o700),
		os.WriteFile(filepath.Join(dir, "apt.conf"), fmt.Appendf(nil, aptSettings, dir, arch), 0o600),
		os.WriteFile(filepath.Join(dir, "sources.list"), fmt.Appendf(nil, "deb %s %s main\n", mirror, suite), 0o600),
	); err != nil {
		return "", err
	}
	for _, args := range [][]string{{"update"}, {"download", name}} {
		cmd := exec.Command("apt-get", append([]string{"-c", "apt.conf"}, args...)...)
		cmd.Dir = dir
		if _, err := output(cmd); err != nil {
			return "", err
		}
	}
	debs, _ := filepath.Glob(filepath.Join(dir, "*.deb"))
	if len(debs) != 1 {
		return "", fmt.Errorf("download %s for %s: got %q", name, arch, debs)
	}
	return debs[0], nil
}
