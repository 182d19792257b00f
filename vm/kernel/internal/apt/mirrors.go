package apt

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// mirrors are the addresses of Debian's archives. A host may have no security
// archive.
type mirrors struct{ main, security string }

// hostMirrors reads the mirrors from the host's apt settings.
func hostMirrors(ctx context.Context) (mirrors, error) {
	osRelease, _ := os.ReadFile("/etc/os-release") // absent on a Mac
	keys, _ := filepath.Glob(filepath.Join(filepath.Dir(keyring), "debian-archive-"+suite+"-*"))
	if osField(osRelease, "ID") != "debian" || len(keys) == 0 {
		return mirrors{}, ErrUnavailable
	}
	// apt knows an archive's origin only if the host has its lists.
	for _, filter := range []string{"Origin: Debian", "--no-release-info"} {
		targets, err := client{}.output(ctx, "apt-get", "indextargets", "--format", "$(RELEASE) $(REPO_URI)", "Component: main", filter)
		if err != nil {
			return mirrors{}, cmp.Or(ctx.Err(), fmt.Errorf("%w: %w", ErrUnavailable, err))
		}
		if m := pickMirrors(targets, osField(osRelease, "VERSION_CODENAME")); m.main != "" {
			return m, nil
		}
	}
	return mirrors{}, ErrUnavailable
}

// pickMirrors chooses among lines of "suite address". Other vendors name their
// suites after Debian's too, but seldom have one for updates.
func pickMirrors(targets, codename string) mirrors {
	own := []string{codename, "oldstable", "stable", "testing", "unstable", "sid"}
	found := map[string]string{} // the first address for each suffix of a suite
	for line := range strings.Lines(targets) {
		release, address, _ := strings.Cut(strings.TrimSpace(line), " ")
		if base, suffix, _ := strings.Cut(release, "-"); slices.Contains(own, base) && found[suffix] == "" {
			found[suffix] = address
		}
	}
	return mirrors{main: cmp.Or(found["updates"], found[""]), security: found["security"]}
}

func (m mirrors) sourceList() string {
	const line = "deb [signed-by=" + keyring + " target=Packages] %s %s main\n"
	list := fmt.Sprintf(line, m.main, suite)
	if m.security != "" {
		list += fmt.Sprintf(line, m.security, suite+"-security")
	}
	return list
}

// osField returns a value from the content of os-release(5).
func osField(osRelease []byte, name string) string {
	for line := range strings.Lines(string(osRelease)) {
		if value, ok := strings.CutPrefix(line, name+"="); ok {
			return strings.Trim(value, "\"'\n")
		}
	}
	return ""
}
