package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"
)

// value is a setting as it was written, before its key gives it a meaning.
type value struct {
	kind    unstable.Kind // Invalid for a flag, variable or default, which has no type
	texts   []string      // a scalar, the items of an array, or each use of a flag
	numbers bool          // some item of the array is a whole number
	dir     string        // where relative paths start; empty for the working directory
}

func untyped(texts ...string) value { return value{texts: texts} }

func (v value) isTable() bool { return v.kind == unstable.Table }

// field stores values in one field of the settings.
type field struct {
	placeholder string // stands for the value in help
	show        func() json.RawMessage
	set         func(value) error
}

// scalar is a field with one value. Of a repeated flag the last use counts.
func scalar[T any](p *T, placeholder string, parse func(string, value) (T, error)) field {
	return field{placeholder, func() json.RawMessage { return literal(*p) }, func(v value) (err error) {
		if v.isTable() || v.kind == unstable.Array {
			return errors.New("takes a single value, not a list or a table")
		}
		*p, err = parse(strings.TrimSpace(v.texts[len(v.texts)-1]), v)
		return err
	}}
}

// quoted is a scalar that the file must give as a string.
func quoted[T any](p *T, placeholder string, parse func(string, value) (T, error)) field {
	return scalar(p, placeholder, func(s string, v value) (T, error) {
		if v.kind != unstable.Invalid && v.kind != unstable.String {
			return *p, fmt.Errorf("%s is not text; put the value in quotes", s)
		}
		return parse(s, v)
	})
}

func text[T any](p *T, parse func(string) (T, error)) field {
	return quoted(p, "string", func(s string, _ value) (T, error) { return parse(s) })
}

func path(p *string) field {
	return quoted(p, "path", func(s string, v value) (string, error) {
		if s == "" {
			return "", nil
		}
		return absolute(s, v.dir)
	})
}

func number(p *int, least, most int) field {
	return scalar(p, "int", func(s string, _ value) (int, error) {
		n, err := strconv.Atoi(s)
		switch {
		case err != nil && !errors.Is(err, strconv.ErrRange):
			return 0, fmt.Errorf("%q is not a whole number", s)
		case n < least:
			return 0, fmt.Errorf("%s is too small; use at least %d", s, least)
		case n > most:
			return 0, fmt.Errorf("%s is too large; use at most %d", s, most)
		}
		return n, nil
	})
}

func boolean(p *bool) field {
	return scalar(p, "bool", func(s string, _ value) (bool, error) {
		b, err := strconv.ParseBool(s)
		if err != nil {
			return false, fmt.Errorf("%q is neither true nor false", s)
		}
		return b, nil
	})
}

// size rounds down to whole megabytes, which hypervisors require.
func size(p *Size, check func(Size) error) field {
	return scalar(p, "size", func(s string, _ value) (Size, error) {
		n, err := ParseSize(s)
		if err != nil {
			return 0, err
		}
		return n - n%mega, check(n)
	})
}

func duration(p *time.Duration) field {
	return scalar(p, "duration", func(s string, _ value) (time.Duration, error) {
		withUnit := s
		if _, err := strconv.ParseFloat(s, 64); err == nil {
			withUnit += "s"
		}
		d, err := time.ParseDuration(withUnit)
		if err != nil || d <= 0 {
			return 0, fmt.Errorf("%q is not a duration above zero; write it like 90s, 30m or 2h, or as a number of seconds", s)
		}
		return d, nil
	})
}

// list is an array in the file, and items between commas elsewhere.
func list[T any](p *[]T, parse func(string) (T, error)) field {
	return field{"list", showList(p), func(v value) error {
		items := v.texts
		switch {
		case v.kind == unstable.Invalid:
			items = strings.Fields(strings.ReplaceAll(strings.Join(items, ","), ",", " "))
		case v.kind != unstable.Array:
			return errors.New(`takes a list; write it like ["a", "b"]`)
		case v.numbers:
			return errors.New("this list holds only text in quotes")
		}
		*p = nil
		for _, item := range items {
			parsed, err := parse(strings.TrimSpace(item))
			if err != nil {
				return err
			}
			*p = append(*p, parsed)
		}
		return nil
	}}
}

func paths(p *[]string) field {
	return field{"list", showList(p), func(v value) error {
		return list(p, func(s string) (string, error) {
			if s == "" {
				return "", errors.New("has an empty path; remove it")
			}
			return absolute(s, v.dir)
		}).set(v)
	}}
}
