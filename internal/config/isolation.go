package config

import (
	"fmt"
	"strings"
)

// Isolation is the kind of boundary around a sandbox.
type Isolation string

// The kinds of isolation.
const (
	Auto      Isolation = "auto" // a hardware VM if one boots, else a container
	VM        Isolation = "vm"
	Container Isolation = "container"
)

// ParseIsolation reads the name of an isolation, in any letter case.
func ParseIsolation(s string) (Isolation, error) {
	switch i := Isolation(strings.ToLower(strings.TrimSpace(s))); i {
	case Auto, VM, Container:
		return i, nil
	case "docker", "process", "none":
		return "", fmt.Errorf("isolation %q is not available in this version; use auto, vm or container", s)
	}
	return "", fmt.Errorf("%q is not an isolation; use auto, vm or container", s)
}

// WeakerThan reports whether i protects the host less than other does. Auto
// has no rank until it is resolved, so it is neither weaker nor stronger.
func (i Isolation) WeakerThan(other Isolation) bool { return i == Container && other == VM }
