package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// Isolation is the kind of boundary around a sandbox.
type Isolation string

// The kinds of isolation.
const (
	Auto      Isolation = "auto" // a hardware VM if one boots, else a container
	VM        Isolation = "vm"
	Container Isolation = "container"
	Docker    Isolation = "docker"
	Process   Isolation = "process"
	None      Isolation = "none"
)

// ranked is the isolations from the weakest to the strongest.
var ranked = []Isolation{None, Process, Docker, Container, VM}

// ParseIsolation reads the name of an isolation, in any letter case.
func ParseIsolation(s string) (Isolation, error) {
	if i := Isolation(strings.ToLower(strings.TrimSpace(s))); i == Auto || slices.Contains(ranked, i) {
		return i, nil
	}
	return "", fmt.Errorf("%q is not an isolation; use auto, vm, container, docker or process", s)
}

// WeakerThan reports whether i protects the host less than other does. Auto
// has no rank until it is resolved, so it is neither weaker nor stronger.
func (i Isolation) WeakerThan(other Isolation) bool {
	rank := slices.Index(ranked, i)
	return rank >= 0 && rank < slices.Index(ranked, other)
}

// isolation refuses None from a flag or a variable: a client's settings, which
// hold those, may lie in the project, where a model can write.
func isolation(p *Isolation) field {
	return quoted(p, "string", func(s string, v value) (Isolation, error) {
		i, err := ParseIsolation(s)
		if i == None && v.kind == unstable.Invalid {
			return "", errors.New(`"none" runs commands with all your rights, so only the settings file can choose it; write isolation = "none" there`)
		}
		return i, err
	})
}
