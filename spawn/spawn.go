// Package spawn is the rules by which sandboxes spawn sandboxes: who may, how
// large, how many, and who reaches whom. Start from PolicyOf. It does no input
// or output: package state holds the counts, and package sandbox applies the rules.
package spawn

import (
	"fmt"
	"strings"

	"sandbox-mcp/internal/config"
)

// Member is a sandbox's place in its tree. One that nothing spawned is its own root, and has no parent.
type Member struct {
	Name, Parent, Root string
	Peers              config.Peers // empty for a root
}

// Policy is what one sandbox may spawn.
type Policy config.Spawn

// PolicyOf returns a sandbox's policy, or says why it has none. A child's comes
// from its root's table, never from its own name.
func PolicyOf(c *config.Config, m Member) (Policy, error) {
	table, ok := c.SpawnFor(m.Root)
	switch {
	case !ok:
		return Policy{}, fmt.Errorf("sandbox %q cannot spawn, because it has no policy; a person can add a table [spawn.%s] to the settings", m.Name, m.Root)
	case m.Parent == "":
		return Policy(table), nil
	case m.Parent != m.Root:
		return Policy{}, fmt.Errorf("sandbox %q is a grandchild, and those cannot spawn; spawn from its parent", m.Name)
	case !table.ChildCanSpawn:
		return Policy{}, fmt.Errorf("sandbox %q is a child, and cannot spawn; a person can set child_can_spawn in [spawn.%s]", m.Name, m.Root)
	default:
		return Policy(table).derive(), nil
	}
}

// derive halves each limit, but not below what one child needs.
func (p Policy) derive() Policy {
	for _, count := range []*int{&p.MaxConcurrent, &p.MaxTotal, &p.TotalCPUs, &p.ChildCPUs} {
		*count = min(*count, max(1, *count/2))
	}
	for _, memory := range []*config.Size{&p.TotalMemory, &p.ChildMemory} {
		*memory = max(config.MinMemory, wholeMegabytes(*memory/2))
	}
	p.ChildTTL, p.ChildCanSpawn = p.ChildTTL/2, false
	return p
}

func wholeMegabytes(s config.Size) config.Size { return s &^ (1<<20 - 1) }

// Size is a child's CPUs and memory.
type Size struct {
	CPUs   int
	Memory config.Size
}

// Fit returns the size that a request gets, and a sentence for each part that
// it lowered. What is not asked for is as much as one child can have.
func (p Policy) Fit(asked Size, hostCPUs int) (got Size, clamped []string) {
	got = Size{min(p.ChildCPUs, p.TotalCPUs, hostCPUs), min(p.ChildMemory, p.TotalMemory)}
	if asked.CPUs > 0 {
		got.CPUs = min(asked.CPUs, p.ChildCPUs, hostCPUs)
	}
	if asked.Memory > 0 {
		got.Memory = min(wholeMegabytes(asked.Memory), p.ChildMemory)
	}
	if asked.CPUs > got.CPUs {
		why := "child_max_cpus"
		if hostCPUs < p.ChildCPUs {
			why = "all that the host has"
		}
		clamped = append(clamped, fmt.Sprintf("The request for %d CPUs was clamped to %d, which is %s.", asked.CPUs, got.CPUs, why))
	}
	if asked.Memory > p.ChildMemory {
		clamped = append(clamped, fmt.Sprintf("The request for %v of memory was clamped to %v, which is child_max_memory.", asked.Memory, got.Memory))
	}
	return got, clamped
}

// Image returns the image that a request gets. canonical gives the one spelling
// of an image's name, which asked and parents have already.
func (p Policy) Image(asked, parents string, canonical func(string) string) (string, error) {
	allowed := p.AllowedImages
	if len(allowed) == 0 {
		allowed = []string{parents}
	}
	for _, image := range allowed {
		if image = canonical(image); image == asked || asked == "" && image == parents {
			return image, nil
		}
	}
	if asked == "" {
		return canonical(allowed[0]), nil
	}
	return "", fmt.Errorf("the image %.200s is not allowed for a child; use %s, or have a person add it to allowed_images", asked, strings.Join(allowed, " or "))
}

// Usage is what a sandbox's descendants take.
type Usage struct {
	Running int
	Spawned int // ever, the running ones included
	Size        // of the running ones
}

// Add counts one more that is running.
func (u *Usage) Add(s Size) {
	u.Running, u.CPUs, u.Memory = u.Running+1, u.CPUs+s.CPUs, u.Memory+s.Memory
}

// Admit says why the budget of the sandbox owner has no room for one more child, if it has none.
func (p Policy) Admit(owner string, used Usage, child Size) error {
	const makeRoom = "; ask for less, destroy a child, or wait for one to end"
	switch {
	case used.Spawned >= p.MaxTotal:
		return fmt.Errorf("%q has spawned %d children, and its lifetime limit (max_total) is %d; `reset` it to count afresh, or have a person raise that",
			owner, used.Spawned, p.MaxTotal)
	case used.Running >= p.MaxConcurrent:
		return fmt.Errorf("%q has %d children running, and its limit (max_concurrent) is %d; destroy one, or wait for one to end",
			owner, used.Running, p.MaxConcurrent)
	case used.CPUs+child.CPUs > p.TotalCPUs:
		return fmt.Errorf("the children of %q have %d CPUs, and %d more would be over its budget (total_child_cpus) of %d"+makeRoom,
			owner, used.CPUs, child.CPUs, p.TotalCPUs)
	case used.Memory+child.Memory > p.TotalMemory:
		return fmt.Errorf("the children of %q have %v of memory, and %v more would be over its budget (total_child_memory) of %v"+makeRoom,
			owner, used.Memory, child.Memory, p.TotalMemory)
	default:
		return nil
	}
}

// Connect says why two sandboxes may not connect, if they may not. It is the same both ways.
func Connect(a, b Member) error {
	for _, m := range []Member{a, b} {
		if a.Name != b.Name && (m.Peers == config.NoPeers || m.Peers == config.FamilyPeers && a.Root != b.Root) {
			return fmt.Errorf("%q is a child with child_network_peers = %q", m.Name, m.Peers)
		}
	}
	return nil
}
