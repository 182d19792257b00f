package tools

import (
	"context"
	"fmt"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/spawn"
)

func childTools() []Tool {
	return []Tool{
		Declare(Tool{Name: "run", Effect: Adds, OpenWorld: true,
			Description: "Run code that needs no earlier state, in a new throwaway sandbox. Returns its output and the files it made, and shows pictures."}, runTool),
		Declare(Tool{Name: "spawn", Effect: Adds, OpenWorld: true,
			Description: "Start a short-lived, empty child sandbox for a parallel subtask, within its parent's budget. Use its name as sandbox."}, spawnTool),
		Declare(Tool{Name: "children", Description: "List a sandbox's children and the budget left, before you spawn more."}, childrenTool),
		Declare(Tool{Name: "destroy_child", Effect: Destroys, Description: "End a spawned child when its work is done, deleting its files."}, destroyChildTool),
	}
}

type parentInput struct {
	Parent string `arg:"parent" default:"default"`
}

type spawnInput struct {
	Image string `arg:"image" default:""`
	parentInput
	Name   string `arg:"name" default:""`
	CPUs   int    `arg:"cpus" default:""`
	Memory string `arg:"memory" default:""`
}

func spawnTool(ctx context.Context, s *Service, in spawnInput) (out summary, _ error) {
	req, err := spawn.ParseRequest(in.Name, in.Image, in.CPUs, in.Memory)
	if err == nil {
		out.Summary, err = s.Spawn(ctx, in.Parent, req)
	}
	return out, err
}

// share is how much of one limit is taken.
type share struct {
	Used  int64 `json:"used"`
	Limit int64 `json:"limit"`
}

type budget struct {
	Concurrent share `json:"concurrent"`
	Total      share `json:"total"`
	CPUs       share `json:"cpus"`
	Memory     share `json:"memory"`
}

type childrenOutput struct {
	Children []summary `json:"children"`
	Budget   *budget   `json:"budget,omitempty"` // of a sandbox that may spawn
}

func (o childrenOutput) Text() string {
	text, b := lines(o.Children, "No children."), o.Budget
	if b == nil {
		return withLine(text, "This sandbox cannot spawn.")
	}
	return withLine(text, fmt.Sprintf("Budget, grandchildren included: %d of %d at once, %d of %d in all, %d of %d CPUs, %v of %v memory.",
		b.Concurrent.Used, b.Concurrent.Limit, b.Total.Used, b.Total.Limit, b.CPUs.Used, b.CPUs.Limit, config.Size(b.Memory.Used), config.Size(b.Memory.Limit)))
}

func childrenTool(ctx context.Context, s *Service, in parentInput) (childrenOutput, error) {
	family, err := s.Children(ctx, in.Parent)
	out := childrenOutput{Children: []summary{}}
	for _, child := range family.Children {
		out.Children = append(out.Children, summary{child})
	}
	if policy, used := family.Policy, family.Used; policy != nil {
		out.Budget = &budget{
			Concurrent: share{int64(used.Running), int64(policy.MaxConcurrent)}, Total: share{int64(used.Spawned), int64(policy.MaxTotal)},
			CPUs: share{int64(used.CPUs), int64(policy.TotalCPUs)}, Memory: share{int64(used.Memory), int64(policy.TotalMemory)},
		}
	}
	return out, err
}

type destroyChildInput struct {
	Name string `arg:"name"`
}

func destroyChildTool(ctx context.Context, s *Service, in destroyChildInput) (removal, error) {
	return removal{Name: in.Name, verb: "Destroyed"}, s.DestroyChild(ctx, in.Name)
}
