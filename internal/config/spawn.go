package config

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
)

// Peers says which sandboxes a child may reach, and be reached by.
type Peers string

// The choices of peers.
const (
	FamilyPeers Peers = "family" // those with the same root
	AllPeers    Peers = "all"
	NoPeers     Peers = "none"
)

// Spawn is a [spawn.NAME] table: what the sandbox of that name may spawn.
type Spawn struct {
	MaxConcurrent, MaxTotal int
	TotalCPUs, ChildCPUs    int
	TotalMemory             Size
	ChildMemory             Size
	AllowedImages           []string // empty for the parent's alone
	ChildTTL                time.Duration
	ChildCanSpawn           bool
	ChildPeers              Peers
	ChildForwards           bool
	InjectCtl               bool
}

// spawnKeys are the keys of [spawn.NAME], which only the file sets.
func spawnKeys(s *Spawn) []key {
	return []key{
		{name: "max_concurrent", field: number(&s.MaxConcurrent, 0, math.MaxInt32)},
		{name: "max_total", field: number(&s.MaxTotal, 0, math.MaxInt32)},
		{name: "total_child_cpus", field: number(&s.TotalCPUs, 1, math.MaxInt32)},
		{name: "total_child_memory", field: size(&s.TotalMemory, CheckMemory)},
		{name: "child_max_cpus", field: number(&s.ChildCPUs, 1, math.MaxInt32)},
		{name: "child_max_memory", field: size(&s.ChildMemory, CheckMemory)},
		{name: "allowed_images", field: list(&s.AllowedImages, verbatim)},
		{name: "child_ttl", field: duration(&s.ChildTTL)},
		{name: "child_can_spawn", field: boolean(&s.ChildCanSpawn)},
		{name: "child_network_peers", field: text(&s.ChildPeers, parsePeers)},
		{name: "child_allow_port_forward", field: boolean(&s.ChildForwards)},
		{name: "inject_ctl", field: boolean(&s.InjectCtl)},
	}
}

func parsePeers(s string) (Peers, error) {
	switch p := Peers(strings.ToLower(s)); p {
	case FamilyPeers, AllPeers, NoPeers:
		return p, nil
	}
	return "", fmt.Errorf("%q is not a choice of peers; use family, all or none", s)
}

func defaultSpawn() Spawn {
	return Spawn{
		MaxConcurrent: 3, MaxTotal: 10, TotalCPUs: 6, TotalMemory: 1536 * mega, ChildCPUs: 2, ChildMemory: 512 * mega,
		ChildTTL: 5 * time.Minute, ChildPeers: FamilyPeers, InjectCtl: true,
	}
}

// SpawnFor returns what the named sandbox may spawn, if it may. The sandbox "default" needs no table.
func (c *Config) SpawnFor(name string) (Spawn, bool) {
	if s, ok := c.Spawns[name]; ok {
		return s, true
	}
	return defaultSpawn(), name == "default"
}

// HasTable reports whether the settings say anything of the named sandbox in particular.
func (c *Config) HasTable(name string) bool {
	_, shape := c.Profiles[name]
	_, network := c.Networks[name]
	_, spawns := c.SpawnFor(name)
	return shape || network || spawns
}

func (c *Config) setSpawnEntry(e entry) error {
	if len(e.path) < 3 && !e.value.isTable() {
		return errors.New("put these keys under [spawn.NAME], with the name of the parent sandbox")
	}
	if len(e.path) == 1 {
		return nil
	}
	if c.Spawns == nil {
		c.Spawns = map[string]Spawn{}
	}
	s, _ := c.SpawnFor(e.path[1])
	err := setInTable(spawnKeys(&s), e.path[2:], e.value)
	c.Spawns[e.path[1]] = s
	return err
}
