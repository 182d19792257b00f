package spawn

import (
	"fmt"

	"sandbox-mcp/internal/config"
)

// Request asks for a child. What is zero follows the policy.
type Request struct {
	Name, Image string
	Size
	ByGuest bool // rather than by a tool
}

// ParseRequest reads a request as the tool and sandbox-ctl take it.
func ParseRequest(name, image string, cpus int, memory string) (req Request, err error) {
	req = Request{Name: name, Image: image, Size: Size{CPUs: cpus}}
	if cpus < 0 {
		return req, fmt.Errorf("`cpus` must be at least 1, not %d", cpus)
	}
	if memory == "" {
		return req, nil
	}
	if req.Memory, err = config.ParseSize(memory[:min(len(memory), 80)]); err == nil {
		err = config.CheckMemory(req.Memory)
	}
	if err != nil {
		return req, fmt.Errorf("`memory`: %w", err)
	}
	return req, nil
}
