package state

import (
	"context"
	"time"
)

// The kinds of approval, and what their values are.
const (
	HostApproval    = "host"    // a rule of the network's allowlist
	PathApproval    = "path"    // a path on the host, absolute and without links
	CommandApproval = "command" // a pattern of commands on the host, as package hostcmd writes it
)

// Approval is a person's standing consent within a project. Its name is its kind, a colon and its value.
type Approval struct {
	Key
	Kind    string    `json:"kind"`
	Value   string    `json:"value"`
	Granted time.Time `json:"granted"`
}

// Approved returns the values of a project's approvals of one kind.
func Approved(ctx context.Context, s *Store, project, kind string) (values []string, _ error) {
	approvals, err := Approvals.List(ctx, s, project)
	for _, approval := range approvals {
		if approval.Kind == kind {
			values = append(values, approval.Value)
		}
	}
	return values, err
}
