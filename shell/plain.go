package shell

import (
	"slices"
	"strings"
)

// mayChangeTheShell is bash's builtins and keywords, but for those that only print or give a status.
var mayChangeTheShell = strings.Fields(`. alias bg bind break builtin caller cd command compgen complete compopt continue
	coproc declare dirs disown enable eval exec exit export fc fg getopts hash history jobs kill let local logout mapfile
	popd printf pushd read readarray readonly return set shift shopt source suspend test time trap typeset ulimit umask
	unalias unset wait`)

// leavesShellAlone reports whether script is one program with literal arguments, after
// which bash has no state to save. defined is its functions and aliases, one a line.
func leavesShellAlone(script, defined string) bool {
	script = strings.Trim(script, " \n")
	program, arguments, _ := strings.Cut(script, " ")
	return isName(strings.Map(asLetter, program)) && !strings.ContainsAny(arguments, "$`\\;&|<>(){}\n") &&
		!slices.Contains(mayChangeTheShell, program) && !slices.Contains(strings.Split(defined, "\n"), program)
}

// asLetter replaces the punctuation of a path that means nothing to the shell.
func asLetter(c rune) rune {
	if strings.ContainsRune("./+-", c) {
		return '_'
	}
	return c
}
