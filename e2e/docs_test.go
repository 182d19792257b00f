package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// docsBlock matches a block of commands, and the comment that may come just before it:
//
//	<!-- given: COMMAND -->    makes what a reader would already have
//	<!-- not run: REASON -->   for what needs root, a person or the internet
var docsBlock = regexp.MustCompile("(?ms)(?:^<!-- (given|not run): ([^\n]+) -->\n+)?^```(?:sh|bash|shell|console)\n(.*?)^```")

// docsPrograms is all that the manual's commands may run on the host, besides sandbox-mcp and make.
var docsPrograms = []string{"cat", "cp", "curl", "git", "grep", "ls", "mkdir", "python3", "sh", "sleep", "tail", "tar"}

// docsScript returns a page's commands. After one that ends in &, it waits for a first word, as a reader would.
func docsScript(page string) string {
	var script strings.Builder
	for _, block := range docsBlock.FindAllStringSubmatch(page, -1) {
		switch block[1] {
		case "not run":
			continue
		case "given":
			script.WriteString(block[2] + "\n")
		}
		for line := range strings.Lines(block[3]) {
			if command, background := strings.CutSuffix(line, " &\n"); background {
				line = command + ` >"$HOME/said" 2>&1 & until [ -s "$HOME/said" ]; do sleep 0.05; done` + "\n"
			}
			script.WriteString(line)
		}
	}
	return script.String()
}

// docsPath installs the program in the home, and returns a PATH whose make only checks its targets.
// TestSlowEveryWayToInstall runs the real ones.
func docsPath(t *testing.T, home *testkit.Home, root string) string {
	testkit.Check(t, testkit.Need(append(docsPrograms, "make", "bash")...))
	installed, others := filepath.Join(home.UserHome, ".local", "bin"), t.TempDir()
	testkit.Check(t, os.MkdirAll(installed, 0o700))
	testkit.Check(t, os.Symlink(home.Command().Path, filepath.Join(installed, "sandbox-mcp")))
	for _, program := range docsPrograms {
		path, err := exec.LookPath(filepath.Join("/usr/bin", program)) // not a version manager's shim
		if err != nil {
			path, _ = exec.LookPath(program)
		}
		testkit.Check(t, os.Symlink(path, filepath.Join(others, program)))
	}
	dryMake := fmt.Sprintf("#!/bin/sh\nPATH=%q HOME=%q exec make -n -C %q \"$@\"\n", os.Getenv("PATH"), os.Getenv("HOME"), root)
	testkit.Check(t, os.WriteFile(filepath.Join(others, "make"), []byte(dryMake), 0o700))
	return installed + ":" + others
}

func TestTheManualsCommandsRun(t *testing.T) {
	root, err := filepath.Abs("..")
	testkit.Check(t, err)
	pages, err := filepath.Glob("../docs/*.md")
	testkit.Check(t, err)
	equal(t, "commands in README.md", docsScript(readText(t, "../README.md")) != "", true)
	for _, page := range append(pages, "../README.md") {
		script := docsScript(readText(t, page))
		if script == "" {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			home, _ := setupHome(t, true)
			// Whatever leaves the machine ends in this world's proxy.
			env := append(newWorld(t).Env(), "CHECKOUT="+root, "PATH="+docsPath(t, home, root))
			ctx, cancel := context.WithTimeout(t.Context(), 2*testkit.Patience)
			defer cancel()
			reader := exec.CommandContext(ctx, "bash", "-o", "pipefail", "-exc", script)
			reader.Dir, reader.Env = home.Project, home.With(env...).Command().Env
			reader.SysProcAttr, reader.WaitDelay = &syscall.SysProcAttr{Setsid: true}, testkit.Patience
			said, err := reader.CombinedOutput()
			if reader.Process != nil {
				_ = syscall.Kill(-reader.Process.Pid, syscall.SIGTERM) // what it left in the background, if anything
			}
			if err != nil {
				t.Errorf("%v\n%s", err, said)
			}
		})
	}
}
