package containerfile

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

// Expand removes a word's quotes and puts the variables' values in it.
func (f *File) Expand(word string, variables map[string]string) (string, error) {
	return expand(shell.NewLex(rune(f.escape)), word, variables)
}

// ExpandHeredoc returns the file that a heredoc of COPY or ADD stands for.
func (f *File) ExpandHeredoc(h Heredoc, variables map[string]string) (string, error) {
	if !h.Expand {
		return h.Text(), nil
	}
	lexer := shell.NewLex(rune(f.escape))
	lexer.SkipProcessQuotes = true
	return expand(lexer, h.Text(), variables)
}

// maxExpansion keeps a few lines that each double a variable from taking all memory.
const maxExpansion = 2 << 20

var errExpansion = errors.New("its variables could expand to more than 2 MiB; shorten them, or use fewer replacements in one word")

func expand(lexer *shell.Lex, word string, variables map[string]string) (string, error) {
	// Each ${name//old/new} may multiply the length by that of the rest, so the rest must be short.
	b, factors := &budget{variables, maxExpansion}, 1.0
	for _, part := range strings.Split(word, "${")[1:] {
		if end := strings.IndexAny(part, "/}:#%"); end >= 0 && strings.HasPrefix(part[end:], "//") {
			factors++
		}
	}
	if factors > 1 {
		b.left = int(factors*math.Pow(32*maxExpansion, 1/factors)) - len(word)
	}
	if b.left < 0 {
		return "", errExpansion
	}
	expanded, _, err := lexer.ProcessWord(word, b)
	if b.left < 0 || len(expanded) > maxExpansion {
		return "", errExpansion
	}
	return expanded, err
}

// budget is variables whose values are handed out only up to some length in all.
type budget struct {
	variables map[string]string
	left      int
}

func (b *budget) Get(name string) (string, bool) {
	value, ok := b.variables[name]
	if b.left -= len(value); b.left < 0 {
		return "", ok
	}
	return value, ok
}

func (b *budget) Keys() []string { return slices.Collect(maps.Keys(b.variables)) }
