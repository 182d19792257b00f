package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// literal spells a setting as JSON, in the part of it that is TOML too.
func literal[T any](setting T) json.RawMessage {
	if s, ok := any(setting).(fmt.Stringer); ok { // a size or a duration
		return literal(s.String())
	}
	encoded, _ := json.Marshal(setting) // plain data
	return encoded
}

// shownTable is a table of the settings file, with every key that it takes.
type shownTable struct {
	path []string
	keys []key
}

// tables returns each table after the one that holds it.
func (c *Config) tables() []shownTable {
	tables := []shownTable{{nil, topKeys(c)}, {[]string{"host"}, hostKeys(c)}, {[]string{"network"}, networkKeys(&c.Network)}}
	tables = append(tables, shownTable{[]string{"web"}, webKeys(&c.Web)})
	for _, name := range slices.Sorted(maps.Keys(c.Profiles)) {
		tables = append(tables, shownTable{[]string{"profiles", name}, shapeKeys(new(c.Profiles[name]))})
	}
	for _, name := range slices.Sorted(maps.Keys(c.Networks)) {
		tables = append(tables, shownTable{[]string{"profiles", name, "network"}, networkKeys(new(c.Networks[name]))})
	}
	spawns := map[string]Spawn{"default": defaultSpawn()}
	maps.Copy(spawns, c.Spawns)
	for _, name := range slices.Sorted(maps.Keys(spawns)) {
		tables = append(tables, shownTable{[]string{"spawn", name}, spawnKeys(new(spawns[name]))})
	}
	return tables
}

// TOML returns a settings file that gives c.
func (c *Config) TOML() string {
	var text strings.Builder
	for _, table := range c.tables() {
		names := slices.Clone(table.path)
		for i, name := range names {
			if name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
				names[i] = string(literal(name))
			}
		}
		if len(names) > 0 {
			fmt.Fprintf(&text, "\n[%s]\n", strings.Join(names, "."))
		}
		for _, k := range table.keys {
			fmt.Fprintf(&text, "%s = %s\n", k.name, k.show())
		}
	}
	return text.String()
}

// MarshalJSON gives the keys and tables of TOML as objects, and one more, paths.
func (c *Config) MarshalJSON() ([]byte, error) {
	root := &shownObject{}
	for _, table := range c.tables() {
		object := root.at(table.path...)
		for _, k := range table.keys {
			object.at(k.name).value = k.show()
		}
	}
	root.at("paths", "settings").value = literal(c.Paths.File)
	root.at("paths", "state").value = literal(c.Paths.State)
	root.at("paths", "cache").value = literal(c.Paths.Cache)
	return json.Marshal(root)
}

// shownObject is a value, or else the members of an object.
type shownObject struct {
	value   json.RawMessage
	members map[string]*shownObject
}

func (o *shownObject) at(path ...string) *shownObject {
	for _, name := range path {
		if o.members == nil {
			o.members = map[string]*shownObject{}
		}
		if o.members[name] == nil {
			o.members[name] = &shownObject{}
		}
		o = o.members[name]
	}
	return o
}

func (o *shownObject) MarshalJSON() ([]byte, error) {
	if o.value != nil {
		return o.value, nil
	}
	return json.Marshal(o.members)
}

func showList[T any](p *[]T) func() json.RawMessage {
	return func() json.RawMessage { return literal(append([]T{}, *p...)) }
}
