package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"sandbox-mcp/internal/testkit"
)

type doctorReport struct {
	Tiers []struct {
		Isolation, Detail string
		Available         bool
	}
	Isolation, Error string
	Checks           []struct {
		Name, Detail string
		Held         bool
	}
}

// doctorRun points doctor at a Docker engine that is not there, so that it asks no real one.
func doctorRun(t *testing.T, home *testkit.Home) (report doctorReport, succeeded bool) {
	t.Helper()
	output, failure := home.With("DOCKER_HOST=unix://"+filepath.Join(home.Dir, "no-engine")).Command("doctor", "--json").Output()
	if err := json.Unmarshal(output, &report); err != nil {
		t.Fatalf("%v, %v: %s", failure, err, output)
	}
	return report, failure == nil
}

func doctorFinds(t *testing.T, home *testkit.Home, isolation string, held bool) {
	t.Helper()
	report, succeeded := doctorRun(t, home)
	equal(t, "isolation, and the error", []string{report.Isolation, report.Error}, []string{isolation, ""})
	equal(t, "succeeded", succeeded, held)
	equal(t, "number of checks", len(report.Checks), 8)
	for _, check := range report.Checks {
		equal(t, check.Name+" held ("+check.Detail+")", check.Held, held)
		lacks(t, check.Name, check.Detail, "could not be tried")
	}
	equal(t, "keepers left", len(home.Keepers()), 0)
}

func TestDoctor(t *testing.T) {
	on(t, []*tier{ordinary, busybox}, func(t *testing.T, tier *tier) { doctorFinds(t, tier.project(t), "container", true) })
	for isolation, held := range map[string]bool{"process": true, "none": false} {
		t.Run(isolation, func(t *testing.T) {
			home := newHome(t, testkit.Options{Config: testkit.Settings(isolation, "host")})
			doctorFinds(t, home, isolation, held)
			for _, dir := range []string{"sandboxes", "projects"} {
				left, _ := os.ReadDir(filepath.Join(home.Dir, "state", dir))
				equal(t, dir+" left", len(left), 0)
			}
		})
	}
}

func TestDoctorNamesTheFix(t *testing.T) {
	home := newHome(t, testkit.Options{Config: testkit.Settings("vm", "host")})
	report, succeeded := doctorRun(t, home.With("PATH="+home.Project))
	equal(t, "succeeded", succeeded, false)
	equal(t, "checks", len(report.Checks), 0)
	matches(t, report.Error, "apt install qemu-system")
	available := map[string]bool{}
	for _, tier := range report.Tiers {
		available[tier.Isolation] = tier.Available
		equal(t, tier.Isolation+" has a fix", tier.Detail != "", !tier.Available)
	}
	equal(t, "available", available, map[string]bool{"vm": false, "container": true, "docker": false, "process": true})
}
