package shell

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"sandbox-mcp/internal/testkit"
)

// anyValue is any bytes but NUL, rich in those that shells quote.
var anyValue = rapid.Custom(func(t *rapid.T) string {
	special := rapid.SampledFrom([]string{"'", `"`, `\`, "$", "`", "\n", "\t", " ", "=", "!", "~", "*", "$'", "\\\n", "\x1b", "\x7f", "é", "\u0085", "7", "\nexport A=b\n"})
	other := rapid.Map(rapid.ByteRange(1, 255), func(b byte) string { return string([]byte{b}) })
	return strings.Join(rapid.SliceOf(rapid.OneOf(special, other)).Draw(t, "parts"), "")
})

var anyVariables = rapid.MapOf(rapid.SampledFrom([]string{"A", "b_2", "_c", "export"}), anyValue)

// inEachShell checks a property in real shells. run returns what a script prints when it starts with env.
func inEachShell(t *testing.T, property func(t *rapid.T, run func(script string, env map[string]string) string)) {
	for _, sh := range []struct{ command, locale string }{{"bash", "C"}, {"bash", "C.UTF-8"}, {"dash", "C"}, {"busybox ash", "C"}} {
		t.Run(sh.command+" in "+sh.locale, func(t *testing.T) {
			args := strings.Fields(sh.command)
			testkit.Check(t, testkit.Need(args[0]))
			rapid.Check(t, func(t *rapid.T) {
				property(t, func(script string, env map[string]string) string {
					cmd := exec.Command(args[0], args[1:]...)
					cmd.Env = append(State{Dir: "/", Env: env}.Environ(), "LC_ALL="+sh.locale)
					cmd.Stdin = strings.NewReader(script)
					out, err := cmd.CombinedOutput()
					if err != nil {
						t.Fatalf("%q: %v: %q", script, err, out)
					}
					return string(out)
				})
			})
		})
	}
}

func checkExports(t *rapid.T, printed string, want map[string]string) {
	got := parseExports(printed)
	delete(got, "LC_ALL")
	delete(got, "PATH") // ash exports its default
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("parsing %q (-want +got):\n%s", printed, diff)
	}
}

func TestQuotedWordsMeanThemselves(t *testing.T) {
	inEachShell(t, func(t *rapid.T, run func(string, map[string]string) string) {
		value := anyValue.Draw(t, "value")
		if got := run("printf '[%s]' "+Quote(value), nil); got != "["+value+"]" {
			t.Fatalf("got %q", got)
		}
	})
}

func TestExportsAreReadBack(t *testing.T) {
	inEachShell(t, func(t *rapid.T, run func(string, map[string]string) string) {
		env := anyVariables.Draw(t, "env")
		checkExports(t, run("export NO_VALUE; export -p", env), env)
	})
}

func TestCommandsTurnOneStateIntoAnother(t *testing.T) {
	inEachShell(t, func(t *rapid.T, run func(string, map[string]string) string) {
		old, next := State{Env: anyVariables.Draw(t, "old")}, State{Env: anyVariables.Draw(t, "next")}
		checkExports(t, run(next.commandsFrom(old)+"export -p", old.Env), next.Env)
	})
}
