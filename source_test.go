//go:build !prebuilt

package main

import (
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestTheAgentsSourceIsAllEmbedded(t *testing.T) {
	list := exec.Command("go", "list", "-deps", "./guestagent/cmd/agent")
	list.Env = append(os.Environ(), "GOOS=linux")
	packages, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	for name := range strings.FieldsSeq(string(packages)) {
		if dir, ours := strings.CutPrefix(name, module+"/"); ours {
			if files, _ := fs.Glob(agentSource, dir+"/*.go"); len(files) == 0 {
				t.Errorf("the agent imports %s; add it to the go:embed line in source.go", dir)
			}
		}
	}
}
