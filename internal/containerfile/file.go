package containerfile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// File is a Containerfile.
type File struct {
	Args   []Instruction // those before the first FROM
	Stages []Stage

	escape byte
}

// Stage is a FROM and what follows it.
type Stage struct {
	From  Instruction
	Base  string // not yet expanded
	Name  string // in lower case; may be empty
	Steps []Instruction
}

// supported returns the flags that an instruction may have, and whether it is one that a build can do.
func supported(name string) (flags []string, ok bool) {
	switch name {
	case "FROM":
		return []string{"platform"}, true
	case "COPY":
		return []string{"from", "chown", "chmod", "link"}, true
	case "ADD":
		return []string{"chown", "chmod", "link", "checksum"}, true
	case "HEALTHCHECK":
		return []string{"interval", "timeout", "start-period", "retries"}, true
	case "RUN", "ENV", "ARG", "WORKDIR", "USER", "SHELL", "CMD", "ENTRYPOINT", "LABEL", "MAINTAINER", "EXPOSE", "VOLUME", "STOPSIGNAL":
		return nil, true
	}
	return nil, false
}

// Parse reads a Containerfile, which may have a byte order mark and CRLF.
func Parse(text string) (*File, error) {
	r, err := newReader(text)
	if err != nil {
		return nil, err
	}
	instructions, err := r.instructions()
	if err != nil {
		return nil, err
	}
	f := &File{escape: r.escape}
	for _, in := range instructions {
		if err := f.add(in); err != nil {
			return nil, in.Fail(err)
		}
	}
	if len(f.Stages) == 0 {
		return nil, errors.New("the Containerfile has no FROM; start it with a line such as FROM debian:trixie")
	}
	return f, nil
}

func (f *File) add(in Instruction) error {
	if err := f.check(in); err != nil {
		return err
	}
	switch last := len(f.Stages) - 1; {
	case in.Name == "FROM":
		return f.addStage(in)
	case last >= 0:
		f.Stages[last].Steps = append(f.Stages[last].Steps, in)
	case in.Name == "ARG":
		f.Args = append(f.Args, in)
	default:
		return errors.New("only ARG may come before the first FROM")
	}
	return nil
}

func (f *File) check(in Instruction) (err error) {
	flags, ok := supported(in.Name)
	switch {
	case in.Name == "ONBUILD":
		return errors.New("this instruction is not supported; put its step in the Containerfile that needs it")
	case !ok:
		return errors.New("no such instruction; if it continues the line before, end that line with a backslash")
	case in.Rest == "":
		return errors.New("it needs an argument")
	}
	for _, flag := range slices.Sorted(maps.Keys(in.Flags)) {
		if !slices.Contains(flags, flag) {
			return fmt.Errorf("the flag --%.40s is not supported; leave it out", flag)
		}
	}
	switch in.Name {
	case "SHELL":
		if len(in.List) == 0 {
			err = errors.New(`it needs a JSON list, such as ["/bin/bash", "-c"]`)
		}
	case "ENV", "LABEL":
		_, err = f.Pairs(in)
	case "COPY", "ADD":
		if len(f.Words(in)) < 2 {
			err = errors.New("it needs a source and a destination")
		}
	}
	return err
}

func (f *File) addStage(in Instruction) error {
	words := strings.Fields(in.Rest)
	stage := Stage{From: in, Base: words[0]}
	if len(words) == 3 && strings.EqualFold(words[1], "AS") {
		stage.Name = strings.ToLower(words[2])
	} else if len(words) != 1 {
		return errors.New("write it as FROM IMAGE, or FROM IMAGE AS NAME")
	}
	if stage.Name != "" && f.Find(stage.Name) >= 0 {
		return fmt.Errorf("an earlier stage is also named %.80s", stage.Name)
	}
	f.Stages = append(f.Stages, stage)
	return nil
}

// Find returns the index of the stage with that name, or -1.
func (f *File) Find(name string) int {
	return slices.IndexFunc(f.Stages, func(s Stage) bool { return s.Name != "" && s.Name == strings.ToLower(name) })
}

// Words returns an instruction's arguments, from a JSON list or else with their quotes.
func (f *File) Words(in Instruction) []string {
	switch {
	case in.List != nil:
		return in.List
	case in.Heredocs != nil:
		return shellWords(in.Rest)
	}
	return splitWords(in.Rest, f.escape)
}

// IsHeredoc reports whether one of the Words stands for the next of the Heredocs.
func (in Instruction) IsHeredoc(word string) bool {
	_, ok := heredocOf(word)
	return ok && in.Heredocs != nil
}

// Pair is a name and its value, not yet expanded.
type Pair struct{ Name, Value string }

// Pairs returns the arguments of ENV or LABEL.
func (f *File) Pairs(in Instruction) (pairs []Pair, _ error) {
	words := splitWords(in.Rest, f.escape)
	if !strings.Contains(words[0], "=") && len(words) > 1 { // the old form, with one name
		return []Pair{{words[0], strings.TrimSpace(in.Rest[len(words[0]):])}}, nil
	}
	for _, word := range words {
		name, value, ok := strings.Cut(word, "=")
		if !ok || name == "" {
			return nil, fmt.Errorf("%.80q is not NAME=value; quote a value that has spaces", word)
		}
		pairs = append(pairs, Pair{name, value})
	}
	return pairs, nil
}

// Inner returns the instruction that is the argument of HEALTHCHECK. One that is malformed has no name.
func (in Instruction) Inner() Instruction {
	inner, err := (&reader{escape: '\\'}).instruction(in.Rest, in.Line)
	if err != nil {
		return Instruction{}
	}
	return inner
}
