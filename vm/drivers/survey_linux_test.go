package drivers

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/testkit"
)

func TestKVMFix(t *testing.T) {
	for access, want := range map[error]string{unix.ENOENT: "firmware", unix.EACCES: "usermod -aG kvm"} {
		if got := kvmFix(access); !strings.Contains(got, want) {
			t.Errorf("for %v: %q", access, got)
		}
	}
	if got := kvmFix(nil); got != "" {
		t.Errorf("with access: %q", got)
	}
}

func TestNamespaceFix(t *testing.T) {
	for _, test := range []struct{ file, value, want string }{
		{"user/max_user_namespaces", "0", "user.max_user_namespaces=15000"},
		{"kernel/unprivileged_userns_clone", "0", "kernel.unprivileged_userns_clone=1"},
		{"kernel/apparmor_restrict_unprivileged_userns", "1", `profile sandbox-mcp "/opt/it'\''s here/sandbox-mcp" flags=(unconfined) { userns, }' | sudo tee`},
		{"kernel/apparmor_restrict_unprivileged_userns", "0", ""},
	} {
		sysctl := t.TempDir()
		file := filepath.Join(sysctl, test.file)
		testkit.Check(t, os.MkdirAll(filepath.Dir(file), 0o700))
		testkit.Check(t, os.WriteFile(file, []byte(test.value+"\n"), 0o600))
		if got := namespaceFix(sysctl, "/opt/it's here/sandbox-mcp"); !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("with %s = %s: %q", test.file, test.value, got)
		}
	}
}
