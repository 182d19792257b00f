//go:build linux

package qemu

import (
	"os"
	"path/filepath"
	"testing"
)

// A guest can make QEMU send events, though not choose their text. The reader must end with QEMU, and take no event for a reply.
func FuzzMonitor(f *testing.F) {
	f.Add([]byte(`{"QMP": {}} {"event": "RESUME"} {"event": "RESUME"} {"return": {}} {"error": {"desc": "no"}} {"return"`))
	path := filepath.Join(f.TempDir(), "said")
	f.Fuzz(func(t *testing.T, said []byte) {
		if err := os.WriteFile(path, said, 0o600); err != nil {
			t.Fatal(err)
		}
		file, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		m := newMonitor(file)
		for reply := range m.replies {
			if reply.Return == nil && reply.Error == nil {
				t.Errorf("%+v passed for a reply", reply)
			}
		}
		<-m.resumed
	})
}
