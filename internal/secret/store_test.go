package secret

import (
	"os"
	"strings"
	"testing"
)

func current(t *testing.T, s *Store) *Set {
	t.Helper()
	set, err := s.Current()
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func TestARenewedSecretKeepsItsPlaceholder(t *testing.T) {
	dir := t.TempDir()
	reader := Open(dir)
	var placeholders []string
	for _, value := range []string{"first-value", "other-value"} {
		if err := Open(dir).Set(t.Context(), Secret{Name: "TOKEN", Value: value, Hosts: []string{"*.Example.com"}}); err != nil {
			t.Fatal(err)
		}
		set := current(t, reader)
		if bound := set.Bound("api.example.com:443"); len(bound) != 1 || bound[0].Value != value || set.Bound("badexample.com") != nil {
			t.Fatalf("bound: %v", bound)
		}
		placeholders = append(placeholders, set.Variables()["TOKEN"])
	}
	if placeholders[0] != placeholders[1] || !strings.HasPrefix(placeholders[0], "placeholder-") {
		t.Errorf("the guest had %q", placeholders)
	}
}

func TestARemovedSecretLeavesTheFile(t *testing.T) {
	store := Open(t.TempDir())
	if err := store.Set(t.Context(), Secret{Name: "TOKEN", Value: "not \xff UTF-8"}); err != nil {
		t.Fatal(err)
	}
	if got := current(t, store).Variables()["TOKEN"]; got != "not \xff UTF-8" {
		t.Errorf("read back %q", got)
	}
	if err := store.Remove(t.Context(), "TOKEN"); err != nil {
		t.Fatal(err)
	}
	if data, err := os.ReadFile(store.path); err != nil || strings.Contains(string(data), "TOKEN") {
		t.Errorf("the file holds %s, %v", data, err)
	}
}

func TestBadSecretsAreRefusedWithoutShowingTheValue(t *testing.T) {
	for want, secret := range map[string]Secret{
		"needs 6":       {Name: "A", Value: "qwert"},
		"NUL":           {Name: "A", Value: "qwerty\x00"},
		"would break":   {Name: "PATH", Value: "qwerty"},
		"of a variable": {Name: "A=qwerty", Value: "qwerty"},
		"one line":      {Name: "A", Value: "qwerty\nX: y", Hosts: []string{"example.com"}},
		"not a host":    {Name: "A", Value: "qwerty", Hosts: []string{"https://example.com"}},
		"not a header":  {Name: "A", Value: "qwerty", Hosts: []string{"example.com"}, Header: "host"},
	} {
		err := Open(t.TempDir()).Set(t.Context(), secret)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "qwert") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
