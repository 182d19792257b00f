package vmtest

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/vm"
)

// FilesVariable may name a copy of what [Files] returns, for a host or a user
// that cannot make them: that takes apt and Go.
const FilesVariable = "VMTEST_FILES"

const (
	busyboxFile = "busybox.tar"
	helperFile  = "helper"
)

// Files returns a folder, which any user can read, of what the suite puts in guests of arch.
// The helper program is built if the folder that [FilesVariable] names lacks it.
func Files(t *testing.T, arch string) string {
	t.Helper()
	given, dir := os.Getenv(FilesVariable), TempDir(t)
	for name, build := range map[string]func() ([]byte, error){
		helperFile: func() ([]byte, error) {
			return testkit.GuestProgram(arch, "build", "sandbox-mcp/vm/vmtest/internal/helper")
		},
		busyboxFile: func() ([]byte, error) {
			path, err := testkit.BusyboxTar(arch)
			if err != nil {
				return nil, err
			}
			return os.ReadFile(path)
		},
	} {
		if path := filepath.Join(given, name); given != "" && hostfs.Exists(path) {
			build = func() ([]byte, error) { return os.ReadFile(path) }
		}
		content, err := build()
		testkit.Check(t, err)
		testkit.Check(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	return dir
}

// RerunAsOrdinaryUser runs a top-level test again without root's privileges, if this process has them.
func RerunAsOrdinaryUser(t *testing.T, name string) {
	t.Helper()
	if os.Geteuid() != 0 {
		return
	}
	t.Run("ordinary user", func(t *testing.T) {
		self, err := os.ReadFile("/proc/self/exe")
		testkit.Check(t, err)
		program := filepath.Join(TempDir(t), "test")
		testkit.Check(t, os.WriteFile(program, self, 0o755))
		cmd := exec.CommandContext(t.Context(), program, "-test.v", "-test.run=^"+name+"$", "-test.timeout=5m")
		cmd.Dir, cmd.Env = "/", []string{"CI=true", FilesVariable + "=" + Files(t, runtime.GOARCH)}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: testkit.OrdinaryID, Gid: testkit.OrdinaryID}}
		if output, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("--- PASS: "+name+" ")) {
			t.Errorf("%v\n%s", err, output)
		}
	})
}

// TempDir is t.TempDir for folders that other users must reach, or that guests write in.
func TempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "sandbox-mcp-vmtest-")
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, hostfs.RemoveAll(dir)) })
	testkit.Check(t, os.Chmod(dir, 0o755))
	return dir
}

// Unpack returns a vm.Spec's Image: BusyBox from the folder files, and a layer of entries above it.
func Unpack(t *testing.T, driver vm.Driver, files string, entries ...testkit.Entry) string {
	t.Helper()
	top, err := testkit.Tar(entries...)
	testkit.Check(t, err)
	dir := TempDir(t)
	testkit.Check(t, vm.Unpack(t.Context(), driver, dir, []vm.Layer{
		func() (io.ReadCloser, error) { return os.Open(filepath.Join(files, busyboxFile)) },
		func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(top)), nil },
	}))
	return dir
}

// stamp is what a write to a file changes.
type stamp struct{ Size, Modified int64 }

func stamps(t *testing.T, dir string) map[string]stamp {
	t.Helper()
	all := map[string]stamp{}
	testkit.Check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			all[path] = stamp{info.Size(), info.ModTime().UnixNano()}
		}
		return err
	}))
	return all
}
