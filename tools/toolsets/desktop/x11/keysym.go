package x11

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Keysym is what a key means, whichever key that is.
type Keysym uint32

// Chord is keys that are held down in order, and then let go.
type Chord []Keysym

const (
	tab         Keysym = 0xff09
	enter       Keysym = 0xff0d
	f1          Keysym = 0xffbe
	shift       Keysym = 0xffe1
	unicodeBase Keysym = 0x01000000
)

// namedKeys has each key's names in X, in browsers and in common use.
var namedKeys = []struct {
	names string
	sym   Keysym
}{
	{"ctrl control control_l", 0xffe3}, {"shift shift_l", shift}, {"alt option alt_l", 0xffe9}, {"super meta cmd win super_l", 0xffeb},
	{"enter return", enter}, {"tab", tab}, {"escape esc", 0xff1b}, {"backspace", 0xff08}, {"delete del", 0xffff}, {"insert", 0xff63},
	{"left arrowleft", 0xff51}, {"up arrowup", 0xff52}, {"right arrowright", 0xff53}, {"down arrowdown", 0xff54},
	{"home", 0xff50}, {"end", 0xff57}, {"pageup page_up prior", 0xff55}, {"pagedown page_down next", 0xff56}, {"menu", 0xff67},
	{"space", ' '}, {"plus", '+'}, {"minus", '-'}, {"equal", '='}, {"comma", ','}, {"period", '.'}, {"slash", '/'},
}

func keysymOf(r rune) (Keysym, error) {
	switch {
	case r == '\n' || r == '\r':
		return enter, nil
	case r == '\t':
		return tab, nil
	case unicode.IsControl(r):
		return 0, fmt.Errorf("%U is a control character; press it as a key, such as ctrl+c or escape", r)
	case r <= unicode.MaxLatin1:
		return Keysym(r), nil
	}
	return unicodeBase + Keysym(r), nil
}

// needsSpareKey reports whether s is a character that an American keyboard lacks.
func (s Keysym) needsSpareKey() bool {
	return s > unicode.MaxASCII && s <= unicode.MaxLatin1 || s >= unicodeBase && s <= unicodeBase+unicode.MaxRune
}

// ParseText returns the keys that type text.
func ParseText(text string) (chords []Chord, _ error) {
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		sym, err := keysymOf(r)
		if err != nil {
			return nil, err
		}
		chords = append(chords, Chord{sym})
	}
	return chords, nil
}

// ParseKeys reads chords that spaces separate, such as "ctrl+a Delete".
func ParseKeys(text string) (chords []Chord, _ error) {
	const maxHeld = 5
	for field := range strings.FieldsSeq(text) {
		if field == "+" || strings.HasSuffix(field, "++") {
			field = field[:len(field)-1] + "plus"
		}
		names := strings.Split(field, "+")
		if len(names) > maxHeld {
			return nil, fmt.Errorf("%.80q holds more than %d keys at once", field, maxHeld)
		}
		chord := make(Chord, len(names))
		for i, name := range names {
			if len(names) > 1 {
				name = strings.ToLower(name) // nobody means shift by the capital in Ctrl+A
			}
			var err error
			if chord[i], err = parseKey(name); err != nil {
				return nil, err
			}
		}
		chords = append(chords, chord)
	}
	return chords, nil
}

func parseKey(name string) (Keysym, error) {
	if r, size := utf8.DecodeRuneInString(name); size > 0 && size == len(name) {
		return keysymOf(r)
	}
	plain := strings.ToLower(name)
	if digits, ok := strings.CutPrefix(plain, "f"); ok {
		if n, _ := strconv.Atoi(digits); n >= 1 && n <= 12 {
			return f1 + Keysym(n-1), nil
		}
	}
	var known []string
	for _, key := range namedKeys {
		names := strings.Fields(key.names)
		if slices.Contains(names, plain) {
			return key.sym, nil
		}
		known = append(known, names[0])
	}
	return 0, fmt.Errorf("there is no key %.40q; use a character, f1 to f12, or one of: %s", name, strings.Join(known, ", "))
}
