package server

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"sandbox-mcp/tools"
)

const (
	approvalRequest = "approval"
	answerField     = "answer"
	maxQuestions    = 64 // beyond it the oldest can no longer be answered
)

// questions is what has been put to the client in replies, and not yet answered.
type questions struct {
	mu   sync.Mutex
	open []openQuestion
}

type openQuestion struct{ ticket, action string }

func (q *questions) issue(action string) (ticket string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	ticket = rand.Text()
	q.open = append(q.open[max(0, len(q.open)+1-maxQuestions):], openQuestion{ticket, action})
	return ticket
}

// redeem is true once, and only for the action that the ticket was issued for.
func (q *questions) redeem(ticket, action string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.open, openQuestion{ticket, action})
	if i >= 0 {
		q.open = slices.Delete(q.open, i, i+1)
	}
	return i >= 0
}

func canAsk(req *mcp.CallToolRequest) bool {
	client := req.ClientCapabilities()
	return client != nil && client.Elicitation != nil && (client.Elicitation.Form != nil || client.Elicitation.URL == nil)
}

// person asks through elicitation. Where the question has to be the call's reply, it leaves that in reply.
func (s *Server) person(req *mcp.CallToolRequest, reply *atomic.Pointer[mcp.CallToolResult]) tools.Person {
	return func(ctx context.Context, q tools.Question) (tools.Answer, error) {
		if req.ProtocolVersion() < askByReply {
			answer, err := req.Session.Elicit(ctx, form(q))
			return readAnswer(answer), err
		}
		if answer, ok := req.Params.InputResponses[approvalRequest].(*mcp.ElicitResult); ok && s.questions.redeem(req.Params.RequestState, q.Action) {
			return readAnswer(answer), nil
		}
		reply.Store(&mcp.CallToolResult{InputRequests: mcp.InputRequestMap{approvalRequest: form(q)}, RequestState: s.questions.issue(q.Action)})
		return tools.Declined, tools.ErrAsking
	}
}

func form(q tools.Question) *mcp.ElicitParams {
	return &mcp.ElicitParams{Message: q.Text, RequestedSchema: &jsonschema.Schema{
		Type: "object", Required: []string{answerField},
		Properties: map[string]*jsonschema.Schema{answerField: {
			Type: "string", Title: "Allow", Enum: []any{string(tools.Once), string(tools.Always)},
			Description: "once: until this sandbox stops. always: for every sandbox of this project.",
		}},
	}}
}

func readAnswer(result *mcp.ElicitResult) tools.Answer {
	if result == nil || result.Action != "accept" {
		return tools.Declined
	}
	if result.Content[answerField] == string(tools.Always) {
		return tools.Always
	}
	return tools.Once
}
