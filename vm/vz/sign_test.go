package vz

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// This codesign keeps a file's entitlements at its end, and counts its runs.
const fakeCodesign = `#!/bin/sh
echo "$1" >>"$0.runs"
case "$*" in
"--display --entitlements - "*) cat "$4" ;;
"--force --sign - --entitlements "*) if grep -q refuse "$6"; then echo "no room" >&2; exit 1; fi; cat "$5" >>"$6" ;;
*) exit 2 ;;
esac
`

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestEntitled(t *testing.T) {
	dir := t.TempDir()
	s := Signer{Codesign: write(t, filepath.Join(dir, "codesign"), fakeCodesign), CacheDir: filepath.Join(dir, "a cache")}
	entitled := func(program string) string {
		t.Helper()
		path, err := s.Entitled(t.Context(), program)
		if err != nil {
			t.Fatal(err)
		}
		return path
	}

	program := write(t, filepath.Join(dir, "program"), "version 1")
	first := entitled(program)
	if got := read(t, first); !strings.HasPrefix(got, "version 1") || !strings.Contains(got, entitlement) || read(t, program) != "version 1" {
		t.Errorf("want a signed copy and the original untouched; the copy is %q", got)
	}
	if again := entitled(program); again != first || read(t, s.Codesign+".runs") != "--display\n--force\n" {
		t.Errorf("the second call gave %s after the runs %q", again, read(t, s.Codesign+".runs"))
	}
	if second := entitled(write(t, program, "version two")); second == first || !strings.HasPrefix(read(t, second), "version two") {
		t.Errorf("a new version must get a new file, not %s", second)
	}
	if got := entitled(first); got != first {
		t.Errorf("a signed program was copied to %s", got)
	}
	if _, err := s.Entitled(t.Context(), write(t, program, "refuse")); err == nil || !strings.Contains(err.Error(), "no room") {
		t.Errorf("want codesign's words, got %v", err)
	}
}
