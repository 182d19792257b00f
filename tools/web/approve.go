package web

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"

	"sandbox-mcp/sandbox"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
	"sandbox-mcp/tools"
)

// byDashboard is how the audit log says that an approval changed here.
const byDashboard = "the dashboard"

// describeAccess tells the dashboard which of its buttons will work.
func (s *Server) describeAccess(w http.ResponseWriter, r *http.Request) error {
	access := struct {
		Version    string   `json:"version"`
		CanApprove bool     `json:"can_approve"`
		Tools      []string `json:"tools"`
	}{s.options.Version, s.keys.accessOf(r) == Approver, []string{}}
	for _, tool := range s.tools {
		access.Tools = append(access.Tools, tool.Name)
	}
	return writeJSON(w, access)
}

// question is put to an approver in place of a result. The page calls again with the answer.
type question struct {
	ID   string `json:"id"` // of the exact action
	Text string `json:"text"`
}

type asking struct {
	problem
	Question *question `json:"question"`
}

// personBehind answers from an approver's request, and leaves in asked what that has no answer for.
func personBehind(r *http.Request, asked *atomic.Pointer[question]) tools.Person {
	answers, _ := url.ParseQuery(r.Header.Get("Sandbox-Answers")) // what cannot be read is asked again
	return func(_ context.Context, q tools.Question) (tools.Answer, error) {
		id := fmt.Sprintf("%x", digestOf(q.Action))
		if answer := tools.Answer(answers.Get(id)); answer == tools.Once || answer == tools.Always {
			return answer, nil
		}
		asked.Store(&question{id, q.Text})
		return tools.Declined, tools.ErrAsking
	}
}

// changeHost allows a host once or always, or revokes it.
func (s *Server) changeHost(w http.ResponseWriter, r *http.Request) error {
	if s.keys.accessOf(r) != Approver {
		return refuse(http.StatusForbidden, "only a person can approve: run `sandbox-mcp ui` in a terminal, and open the link that it prints there")
	}
	body, err := decodeBody[struct{ Host, Sandbox string }](w, r)
	if err != nil {
		return err
	}
	project := s.options.Service.Project
	host, err := project.CanonicalApproval(r.Context(), state.HostApproval, body.Host)
	if err != nil {
		return statusError{http.StatusBadRequest, err}
	}
	switch r.PathValue("scope") {
	case "once":
		_, err = keeper.Grant.Call(r.Context(), project.Sandbox(body.Sandbox, sandbox.IfRunning), host)
	case "always":
		err = project.Approve(r.Context(), state.HostApproval, host, byDashboard)
	case "revoke":
		err = project.Revoke(r.Context(), state.HostApproval, host, byDashboard)
	default:
		return refuse(http.StatusNotFound, "use once, always or revoke")
	}
	if err != nil {
		return statusError{http.StatusUnprocessableEntity, err}
	}
	return writeJSON(w, struct{}{})
}
