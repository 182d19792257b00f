//go:build slow

package e2e

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestSlowTypeScriptClientsRunATask(t *testing.T) {
	modules, err := testkit.NodeModules(typescriptDir)
	testkit.Check(t, err)
	script := filepath.Join(t.TempDir(), "task.mjs")
	writeText(t, script, readText(t, typescriptDir+"/task.mjs"))
	testkit.Check(t, os.Symlink(modules, filepath.Join(filepath.Dir(script), "node_modules")))
	var picture bytes.Buffer
	testkit.Check(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 40, 30))))

	for _, version := range []string{"v1", "v2"} {
		t.Run(version, func(t *testing.T) {
			home := host.project(t).With(newWorld(t).Env()...)
			writeText(t, filepath.Join(home.Project, "sum.sh"), "echo $((2 - 3))\n")
			writeText(t, filepath.Join(home.Project, "picture.png"), picture.String())
			server := home.Command()
			task := exec.CommandContext(t.Context(), "node", script, version, server.Path, home.Project)
			task.Env = server.Env
			matches(t, mustRun(t, task), "done: seeAPicture")
		})
	}
}
