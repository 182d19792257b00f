package shell

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// State is what carries over from one command to the next.
type State struct {
	Dir string
	Env map[string]string // exported variables; never changed in place
}

// maxVariable is the longest "NAME=value" that Linux passes to a program.
const maxVariable = 128<<10 - 1

// maxEnvironment is less than Linux passes in all, so that a new shell can always start.
const maxEnvironment = 1536 << 10

// Environ returns the variables as a process takes them.
func (s State) Environ() []string {
	environ := make([]string, 0, len(s.Env)+1)
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		environ = append(environ, name+"="+s.Env[name])
	}
	return append(environ, "PWD="+s.Dir)
}

// With returns s with some variables set and others removed.
func (s State) With(set map[string]string, unset []string) State {
	if len(set) == 0 && len(unset) == 0 {
		return s
	}
	env := make(map[string]string, len(s.Env)+len(set))
	maps.Copy(env, s.Env)
	maps.Copy(env, set)
	for _, name := range unset {
		delete(env, name)
	}
	return State{Dir: s.Dir, Env: env}
}

// Since returns the arguments with which old.With gives the variables of s.
func (s State) Since(old State) (set map[string]string, unset []string) {
	for name, value := range s.Env {
		if was, ok := old.Env[name]; !ok || was != value {
			if set == nil {
				set = map[string]string{}
			}
			set[name] = value
		}
	}
	for name := range old.Env {
		if _, ok := s.Env[name]; !ok {
			unset = append(unset, name)
		}
	}
	return set, unset
}

// commandsFrom returns the shell lines that turn the variables of old into those of s.
func (s State) commandsFrom(old State) string {
	var lines strings.Builder
	set, unset := s.Since(old)
	for name, value := range set {
		if isName(name) {
			lines.WriteString(`\command export ` + name + "=" + Quote(value) + "\n")
		}
	}
	for _, name := range unset {
		if isName(name) {
			lines.WriteString(`\command unset -v ` + name + "\n")
		}
	}
	return lines.String()
}

// Quote makes s one shell word that means itself.
func Quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

func isName(s string) bool {
	for i, c := range s {
		if c != '_' && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (i == 0 || c < '0' || c > '9') {
			return false
		}
	}
	return s != ""
}

// CheckVariable says why a variable cannot be set, if it cannot.
func CheckVariable(name, value string) error {
	switch {
	case !isName(name):
		return fmt.Errorf("%q is not a variable name; use letters, digits and _, not starting with a digit", name)
	case strings.ContainsRune(value, 0):
		return fmt.Errorf("the value of %s holds a NUL byte, which no variable can; encode it", name)
	case len(name)+1+len(value) > maxVariable:
		return fmt.Errorf("the value of %s is over Linux's limit of 128 KiB; put it in a file", name)
	}
	return nil
}

// parseExports reads what `export -p` prints in bash, dash and ash. It leaves
// out what the shell maintains itself, and what no program could be given.
func parseExports(text string) map[string]string {
	env := map[string]string{}
	for text != "" {
		var words []string
		words, text = splitLine(text)
		if len(words) < 2 || (words[0] != "export" && words[0] != "declare") {
			continue
		}
		if strings.HasPrefix(words[1], "-") && strings.ContainsAny(words[1], "aAf") {
			continue // arrays and functions
		}
		name, value, ok := strings.Cut(words[len(words)-1], "=")
		own := name == "_" || name == "PWD" || name == "OLDPWD" || name == "SHLVL" || name == "SHELLOPTS" || name == "BASHOPTS"
		if ok && !own && CheckVariable(name, value) == nil {
			env[name] = value
		}
	}
	room := maxEnvironment
	for _, name := range slices.SortedFunc(maps.Keys(env), func(a, b string) int { return len(env[a]) - len(env[b]) }) {
		if room -= len(name) + len(env[name]) + 10; room < 0 { // with its pointer and punctuation
			delete(env, name)
		}
	}
	return env
}

// splitLine unquotes the words of the first logical line of text.
func splitLine(text string) (words []string, rest string) {
	var word []byte
	for ; text != "" && text[0] != '\n'; text = rest {
		switch rest = text[1:]; {
		case text[0] == ' ':
			words, word = append(words, string(word)), nil
		case text[0] == '\'':
			var quoted string
			quoted, rest, _ = strings.Cut(rest, "'")
			word = append(word, quoted...)
		case text[0] == '"':
			word, rest = unescapeUntil('"', word, rest, doubleQuoteEscape)
		case strings.HasPrefix(text, "$'"):
			word, rest = unescapeUntil('\'', word, rest[1:], ansiEscape)
		case text[0] == '\\' && rest != "":
			word, rest = append(word, rest[0]), rest[1:]
		default:
			word = append(word, text[0])
		}
	}
	return append(words, string(word)), strings.TrimPrefix(text, "\n")
}

// unescapeUntil appends text to word up to the closing quote. escape gets what
// follows a backslash, and returns the byte meant and how many it used.
func unescapeUntil(quote byte, word []byte, text string, escape func(string) (byte, int)) ([]byte, string) {
	for text != "" && text[0] != quote {
		c, used := text[0], 0
		if c == '\\' && len(text) > 1 {
			c, used = escape(text[1:])
		}
		word, text = append(word, c), text[1+used:]
	}
	return word, strings.TrimPrefix(text, string(quote))
}

func doubleQuoteEscape(text string) (byte, int) {
	if strings.IndexByte("\"\\$`", text[0]) >= 0 {
		return text[0], 1
	}
	return '\\', 0
}

func ansiEscape(text string) (byte, int) {
	if i := strings.IndexByte("abEefnrtv", text[0]); i >= 0 {
		return "\a\b\x1b\x1b\f\n\r\t\v"[i], 1
	}
	if n, err := strconv.ParseUint(text[:min(len(text), 3)], 8, 8); err == nil && len(text) >= 3 {
		return byte(n), 3
	}
	return text[0], 1
}
