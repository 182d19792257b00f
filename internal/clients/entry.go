package clients

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sandbox-mcp/internal/confedit"
)

// Entry is how a client starts a server.
type Entry struct {
	Command string            `json:"command"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env"`
}

// runs reports whether the entry starts program, or another copy of sandbox-mcp.
func (e Entry) runs(program string) bool {
	return e.Command == program || filepath.Base(e.Command) == "sandbox-mcp"
}

// Open reads the client's file.
func (c Client) Open() (*confedit.File, error) {
	path, err := c.File()
	if err != nil {
		return nil, err
	}
	return confedit.Open(path, c.format)
}

// Register adds the server to f under name. Each of its Args is --flag=value.
// An entry from before keeps the flags, variables and keys that are not given.
func (c Client) Register(f *confedit.File, name string, server Entry) error {
	at := func(keys ...string) []string { return append([]string{c.servers, name}, keys...) }
	old, err := confedit.Get[Entry](f, at()...)
	if err != nil {
		return err
	}
	isNew := old == nil
	if isNew {
		old = &Entry{}
	} else if !old.runs(server.Command) {
		return fmt.Errorf("%s has another server called %q; remove it, or give this one a different --name", f.Path, name)
	}
	var errs []error
	if isNew && c.typed {
		errs = append(errs, confedit.Set(f, "stdio", at("type")...))
	}
	errs = append(errs, confedit.Set(f, server.Command, at("command")...))
	args := withFlags(old.Args, server.Args)
	for _, flag := range c.Flags {
		if indexOfFlag(args, flag) < 0 {
			args = append(args, flag)
		}
	}
	if len(args) > 0 {
		errs = append(errs, confedit.Set(f, args, at("args")...))
	}
	if isNew && c.passed != nil {
		errs = append(errs, confedit.Set(f, c.passed, at("env_vars")...))
	}
	for _, variable := range slices.Sorted(maps.Keys(server.Env)) {
		errs = append(errs, confedit.Set(f, server.Env[variable], at("env", variable)...))
	}
	return errors.Join(errs...)
}

// indexOfFlag finds the argument that sets the same flag as flag does.
func indexOfFlag(args []string, flag string) int {
	nameOf := func(arg string) string {
		name, _, _ := strings.Cut(arg, "=")
		return strings.ReplaceAll(name, "_", "-")
	}
	return slices.IndexFunc(args, func(arg string) bool { return nameOf(arg) == nameOf(flag) })
}

// withFlags returns args with each flag in place of its earlier uses.
func withFlags(args, flags []string) []string {
	args = slices.Clone(args)
	for _, flag := range flags {
		at := len(args)
		for i := indexOfFlag(args, flag); i >= 0; i = indexOfFlag(args, flag) {
			end := i + 1
			if !strings.Contains(args[i], "=") && end < len(args) && !strings.HasPrefix(args[end], "--") {
				end++ // its value
			}
			args, at = slices.Delete(args, i, end), min(at, i)
		}
		args = slices.Insert(args, at, flag)
	}
	return args
}

// Unregister removes from f the entries that run program, or another copy of
// sandbox-mcp, and that chosen accepts. It returns their names.
func (c Client) Unregister(f *confedit.File, program string, chosen func(Entry) bool) (names []string, _ error) {
	servers, err := confedit.Get[map[string]json.RawMessage](f, c.servers)
	if err != nil || servers == nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(*servers)) {
		var entry Entry
		if json.Unmarshal((*servers)[name], &entry) != nil || !entry.runs(program) || !chosen(entry) {
			continue
		}
		if err := f.Remove(c.servers, name); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}
