package shell

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestOnlyALiteralProgramLeavesTheShellAlone(t *testing.T) {
	for script, want := range map[string]bool{
		"ls": true, "go test ./...\n": true, `git commit -m "a b" *.go`: true, "./run-1.sh A=b": true,
		"": false, "A=b": false, "cd /": false, "defined": false, `"cd" /`: false, "c[d] /": false, "cd\t/": false,
		"ls; cd /": false, "ls\ncd /": false, "ls && cd /": false, "ls &": false, "echo ${A:=b}": false, "ls {fd}>f": false,
	} {
		if got := leavesShellAlone(script, "__e\ndefined\n"); got != want {
			t.Errorf("%q: got %v", script, got)
		}
	}
}

func TestEveryWordOfBashIsJudged(t *testing.T) {
	testkit.Check(t, testkit.Need("bash"))
	words, err := exec.Command("bash", "-c", "compgen -bk").Output()
	testkit.Check(t, err)
	harmless := strings.Fields("echo false help pwd times true type")
	needPunctuation := strings.Fields("case do done elif else esac fi for function if in select then until while")
	for word := range strings.FieldsSeq(string(words)) {
		if leavesShellAlone(word+" x", "") && !slices.Contains(slices.Concat(harmless, needPunctuation), word) {
			t.Errorf("%s may change the shell", word)
		}
	}
}
