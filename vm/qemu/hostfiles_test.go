//go:build linux && slow

package qemu

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// hostQEMU returns this machine's QEMU, with its libraries and microvm's firmware, as entries of a layer.
func hostQEMU(t *testing.T) []testkit.Entry {
	t.Helper()
	program, err := exec.LookPath(testkit.QEMU(runtime.GOARCH))
	testkit.Check(t, err)
	var entries []testkit.Entry
	for _, path := range append(pathsIn(t, "ldd", program), program) {
		entries = append(entries, copies(t, filepath.Dir(path), filepath.Dir(path), filepath.Base(path))...)
	}
	for _, dir := range pathsIn(t, program, "-L", "help") {
		entries = append(entries, copies(t, dir, dir, "bios-microvm.bin", "pvh.bin", "linuxboot*.bin", "kvmvapic.bin")...)
	}
	return entries
}

// pathsIn returns the absolute paths in a command's output.
func pathsIn(t *testing.T, program string, args ...string) (paths []string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), program, args...).Output()
	testkit.Check(t, err)
	for word := range strings.FieldsSeq(string(output)) {
		if filepath.IsAbs(word) {
			paths = append(paths, word)
		}
	}
	return paths
}

// copies returns the files in the folder from that match a pattern, as entries in the folder to.
func copies(t *testing.T, from, to string, patterns ...string) (entries []testkit.Entry) {
	t.Helper()
	for _, pattern := range patterns {
		paths, err := filepath.Glob(filepath.Join(from, pattern))
		testkit.Check(t, err)
		for _, path := range paths {
			if info, err := os.Stat(path); err != nil || info.IsDir() {
				continue
			}
			content, err := os.ReadFile(path)
			testkit.Check(t, err)
			name, err := filepath.Rel(from, path)
			testkit.Check(t, err)
			entries = append(entries, testkit.Entry{Name: filepath.Join(to, name), Content: string(content), Mode: 0o755})
		}
	}
	return entries
}
