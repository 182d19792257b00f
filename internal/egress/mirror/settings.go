package mirror

import (
	"slices"
	"strings"
)

type setting struct{ key, value string }

// settings are the keys of files like INI, in order and without their sections.
type settings []setting

// parse reads "key = value" and "key: value" lines. A line that is neither
// continues the value above. Keys come out in lower case, with - for _.
func parse(texts ...string) (s settings) {
	for _, text := range texts {
		continues := false
		for line := range strings.Lines(text) {
			line, _, _ = strings.Cut(line, " #")
			line = strings.TrimSpace(line)
			key, value, ok := strings.Cut(line, "=")
			if !ok || strings.Contains(key, "://") {
				key, value, ok = strings.Cut(line, ":")
				ok = ok && !strings.HasPrefix(value, "//")
			}
			switch {
			case line == "" || line[0] == '#' || line[0] == ';':
			case line[0] == '[':
				continues = false
			case ok:
				key = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key)), "_", "-")
				s, continues = append(s, setting{key, strings.TrimSpace(value)}), true
			case continues:
				s[len(s)-1].value += " " + line
			}
		}
	}
	return s
}

// last returns the value that wins for key.
func (s settings) last(key string) string {
	for _, one := range slices.Backward(s) {
		if one.key == key {
			return one.value
		}
	}
	return ""
}

// all returns every value of keys, between spaces.
func (s settings) all(keys ...string) (values string) {
	for _, one := range s {
		if slices.Contains(keys, one.key) {
			values += " " + one.value
		}
	}
	return values
}
