package ignore

import (
	"path"
	"slices"
	"strings"
)

// pattern is one line of a .gitignore.
type pattern struct {
	parts       []string // one, unless it is anchored
	anchored    bool
	negated     bool
	foldersOnly bool
}

type patterns []pattern

// parse reads the text of a .gitignore.
func parse(text string) (list patterns) {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		if trimmed := strings.TrimRight(line, " "); trimmed != line && strings.HasSuffix(trimmed, `\`) {
			line = trimmed + " "
		} else {
			line = trimmed
		}
		if line == "" || line[0] == '#' {
			continue
		}
		var p pattern
		line, p.negated = strings.CutPrefix(line, "!")
		line, p.foldersOnly = strings.CutSuffix(line, "/")
		p.anchored = strings.Contains(line, "/")
		p.parts = strings.Split(inGoSyntax(strings.TrimPrefix(line, "/")), "/")
		if last := len(p.parts) - 1; p.anchored && p.parts[last] == "**" {
			p.parts = append(p.parts, "*") // everything inside, but not the folder itself
		}
		list = append(list, p)
	}
	return list
}

// inGoSyntax rewrites the character classes that path.Match spells differently.
func inGoSyntax(glob string) string {
	if !strings.Contains(glob, "[") {
		return glob
	}
	return strings.NewReplacer(`\[`, `\[`, "[!", "[^", "-]", `\-]`, "[-", `[\-`, "[:digit:]", "0-9", "[:lower:]", "a-z", "[:upper:]", "A-Z",
		"[:alpha:]", "a-zA-Z", "[:alnum:]", "a-zA-Z0-9", "[:xdigit:]", "0-9a-fA-F", "[:space:]", " \t").Replace(glob)
}

// parseArguments reads patterns as a tool is given them.
func parseArguments(arguments []string) patterns {
	lines := slices.Clone(arguments)
	for i, line := range lines {
		if strings.HasPrefix(line, "./") {
			lines[i] = line[1:]
		} else if strings.HasPrefix(line, "#") {
			lines[i] = `\` + line
		}
	}
	return parse(strings.Join(lines, "\n"))
}

// match reports whether any pattern speaks of the path, and whether the last that does names it rather than spares it.
func (list patterns) match(path, name string, folder bool) (named, decided bool) {
	for i := len(list) - 1; i >= 0; i-- {
		switch p := &list[i]; {
		case p.foldersOnly && !folder:
		case p.anchored && matchParts(p.parts, path), !p.anchored && matchName(p.parts[0], name):
			return !p.negated, true
		}
	}
	return false, false
}

// reachesInto reports whether an anchored pattern spells out a way through the folder.
func (list patterns) reachesInto(folder string) bool {
	names := strings.Split(folder, "/")
	return slices.ContainsFunc(list, func(p pattern) bool {
		for i, name := range names {
			if i > 0 && p.parts[i] == "**" {
				break
			}
			if i >= len(p.parts)-1 || p.parts[i] == "**" || !matchName(p.parts[i], name) {
				return false
			}
		}
		return !p.negated
	})
}

func matchName(glob, name string) bool {
	// Most patterns end in plain text, which rules out most names at once.
	if end := len(glob) - 1; end >= 0 && name != "" && glob[end] != name[len(name)-1] && glob[end] != '*' && glob[end] != '?' && glob[end] != ']' {
		return false
	}
	matched, _ := path.Match(glob, name) // as in git, a malformed pattern matches nothing
	return matched
}

// matchParts goes back only to the latest **, so no pattern takes exponential time.
func matchParts(parts []string, path string) bool {
	var retryParts []string
	retryPath, canRetry := "", false
	for path != "" {
		name, rest, _ := strings.Cut(path, "/")
		switch {
		case len(parts) > 0 && parts[0] == "**":
			parts = parts[1:]
			retryParts, retryPath, canRetry = parts, path, true
		case len(parts) > 0 && matchName(parts[0], name):
			parts, path = parts[1:], rest
		case canRetry:
			_, retryPath, _ = strings.Cut(retryPath, "/")
			parts, path = retryParts, retryPath
		default:
			return false
		}
	}
	return len(parts) == 0
}
