package build

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"sandbox-mcp/internal/containerfile"
)

// configure does the instructions that touch no file.
func (s *stage) configure(in containerfile.Instruction) (err error) {
	c := &s.config
	switch in.Name {
	case "ARG":
		return s.declare(in, s.args, s.variables)
	case "ENV":
		return s.eachPair(in, s.setEnv)
	case "LABEL":
		if c.Labels == nil {
			c.Labels = map[string]string{}
		}
		return s.eachPair(in, func(name, value string) { c.Labels[name] = value })
	case "USER":
		c.User, err = s.expand(in.Rest)
	case "STOPSIGNAL":
		c.StopSignal, err = s.expand(in.Rest)
	case "SHELL":
		c.Shell = in.List
	case "CMD":
		c.Cmd, s.hasCmd = s.command(in.List, in.Rest), true
	case "ENTRYPOINT":
		if c.Entrypoint = s.command(in.List, in.Rest); !s.hasCmd {
			c.Cmd = nil
		}
	case "EXPOSE":
		c.ExposedPorts, err = s.addEach(c.ExposedPorts, in, ports)
	case "VOLUME":
		c.Volumes, err = s.addEach(c.Volumes, in, func(path string) ([]string, error) { return []string{path}, nil })
	case "HEALTHCHECK":
		c.Healthcheck, err = healthcheck(in)
	}
	return err // MAINTAINER has no place in the settings
}

// command returns the arguments of a JSON list, or else those that have the shell run script.
func (s *stage) command(list []string, script string) []string {
	switch {
	case list != nil:
		return list
	case len(s.config.Shell) > 0:
		return append(slices.Clone(s.config.Shell), script)
	}
	return []string{"/bin/sh", "-c", script}
}

// maxSettings bounds a stage's variables and labels, which are kept in memory and in the image's config.
const maxSettings = 4 << 20

func (b *Build) spend(bytes int) error {
	if b.settingsSize += bytes; b.settingsSize > maxSettings {
		return fmt.Errorf("the variables and labels add up to more than %d MiB; put long values in files", maxSettings>>20)
	}
	return nil
}

// declare does an ARG. A value from the caller comes first, then its own, then that before the first FROM.
func (b *Build) declare(in containerfile.Instruction, args map[string]string, variables func() map[string]string) (err error) {
	for _, word := range b.File.Words(in) {
		name, value, hasValue := strings.Cut(word, "=")
		if name == "" {
			return errors.New("write it as ARG NAME, or ARG NAME=value")
		}
		b.declared[name] = true
		if given, ok := b.Args[name]; ok {
			value, hasValue = given, true
		} else if hasValue {
			value, err = b.File.Expand(value, variables())
		} else {
			value, hasValue = b.globals[name]
		}
		if err = errors.Join(err, b.spend(len(value))); err != nil {
			return err
		}
		if hasValue {
			args[name] = value
		}
	}
	return nil
}

// eachPair expands all of an instruction's pairs with the variables from before it.
func (s *stage) eachPair(in containerfile.Instruction, set func(name, value string)) error {
	pairs, err := s.File.Pairs(in)
	variables := s.variables()
	for _, pair := range pairs {
		name, err1 := s.File.Expand(pair.Name, variables)
		value, err2 := s.File.Expand(pair.Value, variables)
		if err := errors.Join(err1, err2, s.spend(len(name)+len(value))); err != nil {
			return err
		}
		set(name, value)
	}
	return err
}

func (s *stage) setEnv(name, value string) {
	if i := slices.IndexFunc(s.config.Env, func(variable string) bool { return strings.HasPrefix(variable, name+"=") }); i >= 0 {
		s.config.Env[i] = name + "=" + value
	} else {
		s.config.Env = append(s.config.Env, name+"="+value)
	}
}

// addEach adds to set what each of the instruction's words stands for.
func (s *stage) addEach(set map[string]struct{}, in containerfile.Instruction, meaning func(string) ([]string, error)) (map[string]struct{}, error) {
	if set == nil {
		set = map[string]struct{}{}
	}
	words, err := s.expandAll(s.File.Words(in))
	for _, word := range words {
		members, err := meaning(word)
		if err = errors.Join(err, s.spend(len(members)*len(word))); err != nil {
			return nil, err
		}
		for _, member := range members {
			set[member] = struct{}{}
		}
	}
	return set, err
}

// ports reads words such as 80, 53/udp and 8000-8010.
func ports(words string) (list []string, _ error) {
	for word := range strings.FieldsSeq(words) {
		numbers, protocol, _ := strings.Cut(strings.ToLower(word), "/")
		first, last, _ := strings.Cut(numbers[strings.LastIndex(numbers, ":")+1:], "-")
		low, err1 := strconv.ParseUint(first, 10, 16)
		high, err2 := strconv.ParseUint(cmp.Or(last, first), 10, 16)
		if err1 != nil || err2 != nil || low > high || len(list) > 1<<16 || !slices.Contains([]string{"", "tcp", "udp", "sctp"}, protocol) {
			return nil, fmt.Errorf("%.80q is not a port; write it as 80, 53/udp or 8000-8010", word)
		}
		for port := low; port <= high; port++ {
			list = append(list, fmt.Sprintf("%d/%s", port, cmp.Or(protocol, "tcp")))
		}
	}
	return list, nil
}

func healthcheck(in containerfile.Instruction) (check *v1.HealthConfig, err error) {
	check = &v1.HealthConfig{Test: []string{"NONE"}}
	if strings.EqualFold(in.Rest, "NONE") {
		return check, nil
	}
	inner := in.Inner()
	if inner.Name != "CMD" || inner.Rest == "" {
		return nil, errors.New("write it as HEALTHCHECK CMD COMMAND, or HEALTHCHECK NONE")
	}
	if check.Test = []string{"CMD-SHELL", inner.Rest}; inner.List != nil {
		check.Test = append([]string{"CMD"}, inner.List...)
	}
	for flag, field := range map[string]*time.Duration{"interval": &check.Interval, "timeout": &check.Timeout, "start-period": &check.StartPeriod} {
		if value, ok := in.Flags[flag]; ok {
			if *field, err = time.ParseDuration(value); err != nil {
				return nil, fmt.Errorf("--%s=%.40s is not a duration such as 30s", flag, value)
			}
		}
	}
	if check.Retries, err = strconv.Atoi(cmp.Or(in.Flags["retries"], "0")); err != nil {
		return nil, errors.New("--retries needs a number")
	}
	return check, nil
}
