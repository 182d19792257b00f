package config

import (
	"strings"
	"testing"
)

func TestIsolationsAreRanked(t *testing.T) {
	order := []Isolation{VM, Container, Docker, Process, None}
	for i, a := range order {
		for j, b := range order {
			if got := a.WeakerThan(b); got != (i > j) {
				t.Errorf("%s weaker than %s: %t", a, b, got)
			}
		}
		if a.WeakerThan(Auto) || Auto.WeakerThan(a) {
			t.Errorf("auto is ranked against %s", a)
		}
	}
}

func TestOnlyTheFileChoosesNone(t *testing.T) {
	newHome(t)
	c, err := load(t, "isolation = 'None'")
	must(t, err)
	if c.Isolation != None {
		t.Errorf("the file chose %s", c.Isolation)
	}
	_, byFlag := load(t, "", "--isolation=none")
	t.Setenv("SANDBOX_MCP_ISOLATION", "none")
	_, byVariable := load(t, "")
	for _, err := range []error{byFlag, byVariable} {
		if err == nil || !strings.Contains(err.Error(), "only the settings file") {
			t.Errorf("got %v", err)
		}
	}
}
