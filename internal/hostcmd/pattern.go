package hostcmd

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sandbox-mcp/internal/hostpath"
)

// Pattern is the commands that one approval allows: [cd DIR &&] PROGRAM ARGUMENT... [...]
type Pattern struct {
	Dir, Program string

	project string // the folder that goes without saying
	args    []word
	rest    bool // any further arguments that a lone * would match
}

// Exact returns the pattern that matches only c.
func (h Host) Exact(c Command) Pattern {
	p := Pattern{Dir: c.Dir, Program: c.Args[0], project: h.Project}
	for _, arg := range c.Args[1:] {
		p.args = append(p.args, literal(arg))
	}
	return p
}

// Parse reads a pattern, and settles which folder and which program it means.
func (h Host) Parse(line string) (Pattern, error) {
	p := Pattern{Dir: h.Project, project: h.Project}
	words, err := split(line)
	if err == nil {
		err = h.fill(&p, words)
	}
	if err != nil {
		return p, fmt.Errorf("the command %.200q: %w", line, err)
	}
	return p, nil
}

func (h Host) fill(p *Pattern, words []word) (err error) {
	if len(words) > 2 && words[0].String() == "cd" && words[2].mark == markThen {
		dir, exact := words[1].text()
		if !exact {
			return errors.New("the folder must be named exactly")
		}
		if p.Dir, err = h.Resolve(dir); err != nil {
			return err
		}
		words = words[3:]
	}
	if p.rest = len(words) > 0 && words[len(words)-1].mark == markRest; p.rest {
		words = words[:len(words)-1]
	}
	if slices.ContainsFunc(words, func(w word) bool { return w.mark != "" }) {
		return errors.New("... can only be the last word, and && can only follow `cd FOLDER` at the start; allow each program by itself")
	}
	if len(words) == 0 {
		return errors.New("it names no program")
	}
	program, exact := words[0].text()
	if !exact {
		return errors.New("the program must be named exactly")
	}
	p.args = words[1:]
	p.Program, err = h.Program(program, p.Dir)
	return err
}

// String is the form that a person is shown, and that is stored.
func (p Pattern) String() string {
	var words []string
	if p.Dir != p.project {
		words = []string{"cd", quote(p.Dir), markThen}
	}
	words = append(words, quote(p.Program))
	for _, arg := range p.args {
		words = append(words, arg.String())
	}
	if p.rest {
		words = append(words, markRest)
	}
	return strings.Join(words, " ")
}

// Lasting says why a pattern cannot be a standing approval, if it cannot.
func (h Host) Lasting(p Pattern) error {
	if h.Writable(p.Program) {
		return fmt.Errorf("the model can replace the program %s", quote(p.Program))
	}
	if _, err := split(p.String()); err != nil {
		return errors.New("it holds a line end, a tab or an invisible character")
	}
	return nil
}

// Match returns the command that args stands for, if p allows it. A bare name means the
// approved program of that name, whatever PATH has now. secret judges a file's path.
func (h Host) Match(p Pattern, dir string, args []string, secret func(path string) bool) (Command, bool) {
	name, given := args[0], args[1:]
	named := name == filepath.Base(p.Program) || strings.Contains(name, "/") && h.absolute(name, dir) == p.Program
	if !named || dir != p.Dir || len(given) < len(p.args) || len(given) > len(p.args) && !p.rest || h.Writable(p.Program) {
		return Command{}, false
	}
	for i, arg := range given {
		w := word{pieces: []string{"", ""}}
		if i < len(p.args) {
			w = p.args[i]
		}
		text, exact := w.text()
		if fits := exact && arg == text || !exact && w.spans(arg) && h.harmless(w, arg, dir, secret); !fits {
			return Command{}, false
		}
	}
	return Command{dir, slices.Concat([]string{p.Program}, given)}, true
}

func (w word) alone() bool { return slices.Equal(w.pieces, []string{"", ""}) }

// spans reports whether the word's wildcards cover arg. They stand for plain names,
// so never for an option, an assignment, a URL, a hidden file or a way up.
func (w word) spans(arg string) bool {
	const (
		name   = `[\pL\pN_][\pL\pM\pN_.-]*`
		phrase = `[\pL\pN_][\pL\pM\pN_., -]*`
	)
	var expression string
	for i, piece := range w.pieces {
		switch expression += regexp.QuoteMeta(piece); {
		case i == len(w.pieces)-1:
		case piece == "" || strings.ContainsAny(piece[len(piece)-1:], "/=.:, "):
			expression += name
		default: // it goes on with a name that the person began
			expression += `(?:[.-]?` + name + `)?`
		}
	}
	if w.alone() {
		expression = `\.|(?:\.?/)?` + phrase + `(?:/` + phrase + `)*/?`
	}
	matched, _ := regexp.MatchString(`^(?:`+expression+`)$`, arg) // it is made of quoted pieces
	return matched
}

// harmless takes an argument for a path, as its program may. A folder that the pattern
// spells out is the person's choice, unless the model could have put a link in it.
func (h Host) harmless(w word, arg, dir string, secret func(path string) bool) bool {
	paths := []string{arg}
	if _, value, ok := strings.Cut(arg, "="); ok {
		paths = append(paths, value)
	}
	for _, path := range paths {
		path = h.absolute(path, dir)
		resolved, err := h.Resolve(path)
		if err != nil || secret(resolved) {
			return false
		}
		refused := h.Check(resolved, hostpath.Write)
		if refused != nil && (refused.Final || w.alone() || h.writesIn(filepath.Dir(path))) {
			return false
		}
	}
	return true
}
