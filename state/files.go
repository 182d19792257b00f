package state

import "context"

// PathApproval is the kind of approval whose value is a path on the host, absolute and without links.
const PathApproval = "path"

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

// Sync keeps a folder of a sandbox up to date with one of the host, whenever the sandbox runs.
type Sync struct {
	ID      string   `json:"id"`
	Host    string   `json:"host"`
	Guest   string   `json:"guest"`
	Exclude []string `json:"exclude,omitempty"`
	Include []string `json:"include,omitempty"`
	// Approved is the paths that a person allowed for this sync alone.
	Approved []string `json:"approved,omitempty"`
}
