package tools

import (
	"context"
	"regexp"
	"strings"
	"sync"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
)

// program is how a run's code is executed.
type program struct {
	// source is in the workspace, where it can import the run's other files. Shell code has none.
	source wire.File
	exec   wire.ExecRequest
}

var (
	moduleSyntax   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^(import[\s{*"']|export\s)|\bawait\s`) })
	commonJSSyntax = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\b(require\s*[(.]|module\.exports|__dirname|__filename)`)
	})
)

// isModule reports whether Node must be told that code is an ES module, which older versions cannot tell.
func isModule(code string) bool {
	return moduleSyntax().MatchString(code) && (!commonJSSyntax().MatchString(code) || strings.Contains(code, "import.meta"))
}

func programFor(language, code string, onlyCheck bool) (p program) {
	p.source.Content = []byte(code)
	var run, check string
	switch language {
	case "python":
		p.source.Path, run, check = ".run.py", "python3 ", "python3 -m py_compile "
	case "node":
		p.source.Path, run, check = ".run.cjs", "node ", "node --check "
		if isModule(code) {
			p.source.Path = ".run.mjs"
		}
	default:
		run, check = code, `"${BASH:-sh}" -n `
		if onlyCheck {
			p.source.Path = ".run.sh"
		}
	}
	if p.exec.Script = run + p.source.Path; onlyCheck {
		p.exec.Script = check + p.source.Path
	}
	return p
}

// syntaxErrors finds the line in each language's report of a syntax error in the code itself.
var syntaxErrors = sync.OnceValue(func() map[string]*regexp.Regexp {
	return map[string]*regexp.Regexp{
		"shell":  regexp.MustCompile(`(?im)^[^:\n]*: (?:line )?(\d+): (?:syntax error|unexpected EOF)`),
		"python": regexp.MustCompile(`\.run\.py", line (\d+)\n(?: .*\n)*(?:Syntax|Indentation|Tab)Error|Sorry: \w+Error: .*\(\.run\.py, line (\d+)\)`),
		"node":   regexp.MustCompile(`\.run\.[cm]js:(\d+)\n(?:.*\n){1,3}SyntaxError`),
	}
})

// adviseOnRun is advise for a sandbox that has gone.
func adviseOnRun(ctx context.Context, in runInput, out ExecReply) {
	switch status := *out.ExitCode; {
	case out.TimedOut:
		notes.Addf(ctx, "Give a larger `timeout` if the code needs longer.")
	case status == 0 && in.Check:
		notes.Addf(ctx, "The syntax is valid. The code was not run.")
	case status == 0:
	case status == statusNotFound && strings.Contains(out.Stderr, "not found"):
		notes.Addf(ctx, "A command was not found. A run starts from its image alone: name an `image` that has it, or use `install` and `exec`.")
	default:
		if found := syntaxErrors()[in.Language].FindStringSubmatch(out.Stderr); found != nil {
			notes.Addf(ctx, "There is a syntax error at line %s of the code.", strings.Join(found[1:], ""))
		}
	}
}
