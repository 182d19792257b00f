package containerfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	buildkit "github.com/moby/buildkit/frontend/dockerfile/parser"
)

var samples = []string{
	"\ufeff# syntax=x\n\n  from a AS b\n# comment\nRUN a \\\n  # inside\n\n  b\\  \nc # not a comment\nCMD [\"a\", \"b c\"]\nCMD [a]\n",
	"# escape=`\nFROM a\nRUN a\\\nRUN b `\n c\n",
	"# comment\n# escape=`\nFROM a\nRUN b `\nRUN c \\\\\nRUN d\n",
	"FROM a\nRUN <<EOF\n# kept\n\n a \\\nEOF\nRUN cat <<-'A' 3<<\"B\" >x\n\tone\n\tA\ntwo\nB\nRUN echo '<<NO' \"a <<NO\" <<<here\nRUN [\"<<NO\"]\n",
	"FROM --platform=linux a\nCOPY --from=b --chown=1:2 --link <<A b /c/\ntext\nA\nADD [\"a b\", \"c\"]\n",
	"FROM a\nENV A=\"b c\" D='e \"f' G=h\\ i J=\nENV K l  m\nLABEL \"a b\"=c\nRUN last \\",
}

// seen is what both parsers say of an instruction.
type seen struct {
	Line     int
	Name     string
	Flags    int
	Args     []string
	Heredocs []Heredoc
}

func TestParsesAsBuildKitDoes(t *testing.T) {
	for _, text := range samples {
		theirs, err := buildkit.Parse(strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		var want []seen
		for _, node := range theirs.AST.Children {
			s := seen{Line: node.StartLine, Name: strings.ToUpper(node.Value), Flags: len(node.Flags)}
			for arg := node.Next; arg != nil; arg = arg.Next {
				s.Args = append(s.Args, arg.Value)
			}
			for _, h := range node.Heredocs {
				s.Heredocs = append(s.Heredocs, Heredoc{h.Name, h.Content, h.Expand, h.Chomp})
			}
			want = append(want, s)
		}
		for _, ending := range []string{"\n", "\r\n"} {
			if diff := cmp.Diff(want, see(t, strings.ReplaceAll(text, "\n", ending)), cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("%q (-BuildKit +ours):\n%s", text, diff)
			}
		}
	}
}

func see(t *testing.T, text string) (all []seen) {
	f, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	for _, in := range append([]Instruction{f.Stages[0].From}, f.Stages[0].Steps...) {
		s := seen{in.Line, in.Name, len(in.Flags), f.Words(in), in.Heredocs}
		if (in.Name == "RUN" || in.Name == "CMD") && in.List == nil {
			s.Args = []string{in.Rest}
		} else if in.Name == "ENV" || in.Name == "LABEL" {
			pairs, _ := f.Pairs(in) // Parse has checked them
			s.Args = nil
			for _, pair := range pairs {
				s.Args = append(s.Args, pair.Name, pair.Value, map[bool]string{true: "="}[strings.Contains(in.Rest, "=")])
			}
		}
		all = append(all, s)
	}
	return all
}

func TestRefusalsNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                             "no FROM",
		"F\x00R\x00":                   "UTF-8",
		"RUN a":                        "line 1: RUN: only ARG",
		"# escape=x":                   "line 1",
		"FROM a b":                     "line 1: FROM",
		"FROM a AS b\nFROM a as B":     "line 2: FROM: an earlier stage",
		"FROM a\n\nRUN a \\\n b\nCOPY": "line 5: COPY",
		"FROM a\nCOPY one":             "line 2: COPY",
		"FROM a\nENV A=b c":            "line 2: ENV",
		"FROM a\nSHELL sh -c":          "line 2: SHELL",
		"FROM a\nCMD [1]":              "line 2: CMD",
		"FROM a\n" + strings.Repeat("USER a\n", maxInstructions): fmt.Sprint("line ", maxInstructions+1),
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestExpansionIsBounded(t *testing.T) {
	f, variables := &File{escape: '\\'}, map[string]string{"LONG": strings.Repeat("x", 100_000), "V": "1.2.3"}
	for _, word := range []string{strings.Repeat("$LONG", 1000), "${LONG//x/$LONG}"} {
		if _, err := f.Expand(word, variables); err == nil {
			t.Errorf("%.40q expanded", word)
		}
	}
	if got, err := f.Expand("${V//./_}-${V//./}-${V%.*}-${NONE:-d}", variables); got != "1_2_3-123-1.2-d" {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range samples {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Parse(text)
		if err != nil {
			return
		}
		for _, stage := range file.Stages {
			for _, in := range stage.Steps {
				heredocs := 0
				for _, word := range file.Words(in) {
					if in.IsHeredoc(word) {
						heredocs++
					}
				}
				if heredocs != len(in.Heredocs) {
					t.Errorf("line %d has %d words for %d heredocs", in.Line, heredocs, len(in.Heredocs))
				}
			}
		}
	})
}
