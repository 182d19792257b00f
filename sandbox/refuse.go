package sandbox

import (
	"fmt"

	"sandbox-mcp/state"
)

// refuseChild fails if the record is a child's. done is what cannot be done to one, such as "cloned".
func refuseChild(record state.Sandbox, done string) error {
	if record.Child == nil {
		return nil
	}
	return fmt.Errorf("sandbox %q is a child of %q, and a child cannot be %s; `spawn` another, or use a sandbox of its own", record.Name, record.Child.Parent, done)
}
