package config

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/pflag"
)

// loadFrom writes text to file and loads it.
func loadFrom(t *testing.T, file, text string) (*Config, error) {
	t.Helper()
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	AddFlags(flags)
	if err := errors.Join(os.WriteFile(file, []byte(text), 0o600), flags.Set("config", file)); err != nil {
		t.Fatal(err)
	}
	return Load(flags)
}

func TestShownSettingsLoadAsTheSame(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config.toml")
	first, err := loadFrom(t, file, `memory = "1.5g"
idle_ttl = 90
host.roots = ["a <b> é"]
network = { allow = [], host_ports = [5432] }
profiles."odd.name".cpus = 1
profiles.off.network.deny = ["example.com"]
spawn.default.max_total = 4`)
	if err != nil {
		t.Fatal(err)
	}
	second, err := loadFrom(t, file, first.TOML())
	if diff := cmp.Diff(first, second); err != nil || diff != "" {
		t.Fatalf("%v\n%s\n%s", err, diff, first.TOML())
	}

	type some struct {
		Memory   string
		Profiles map[string]struct{ CPUs int }
	}
	var asJSON, asTOML some
	encoded, err := json.Marshal(first)
	if err := errors.Join(err, json.Unmarshal(encoded, &asJSON), toml.Unmarshal([]byte(first.TOML()), &asTOML)); err != nil {
		t.Fatal(err)
	}
	if !cmp.Equal(asJSON, asTOML) || asJSON.Memory != "1536M" {
		t.Errorf("JSON gives %v, and TOML %v", asJSON, asTOML)
	}
}

func TestPastedSettingsGetTheirCause(t *testing.T) {
	for text, cause := range map[string]string{
		"cpus = 1\rpool = 1\r":   "CR alone",
		"# caf\xe9\n":            "not UTF-8",
		"```toml\ncpus = 1\n```": "Markdown",
		"cpus =\u00a01":          "not a plain one",
		"isolation = “vm”":       "curly",
	} {
		if _, err := loadFrom(t, filepath.Join(t.TempDir(), "config.toml"), text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %q", text, err, cause)
		}
	}
}
