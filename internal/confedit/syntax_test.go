package confedit

import (
	"strings"
	"testing"
)

func TestAPastedCharacterIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"a = 1\nmodel\u00a0= 'x'\n": "line 2: a space here is not a plain one",
		"model = “x”\n":             "line 1: these quotes are curly",
	} {
		if _, err := parseTOML([]byte(text), "\n"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: want an error with %q, got %v", text, want, err)
		}
	}
}
