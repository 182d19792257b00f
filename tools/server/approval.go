package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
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

type openQuestion struct {
	ticket, action string
	// earlier is the answers to the call's other questions. The call starts from the top after each, and asks them again.
	earlier map[string]tools.Answer
}

func (q *questions) issue(action string, earlier map[string]tools.Answer) (ticket string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	ticket = rand.Text()
	q.open = append(q.open[max(0, len(q.open)+1-maxQuestions):], openQuestion{ticket, action, maps.Clone(earlier)})
	return ticket
}

// redeem returns the answers that a call brings, by action. A ticket works once, and only for a call that asks one of its questions.
func (q *questions) redeem(ticket, action string, result *mcp.ElicitResult) map[string]tools.Answer {
	q.mu.Lock()
	defer q.mu.Unlock()
	answers := map[string]tools.Answer{}
	i := slices.IndexFunc(q.open, func(open openQuestion) bool {
		_, askedEarlier := open.earlier[action]
		return open.ticket == ticket && (open.action == action || askedEarlier)
	})
	if i >= 0 && result != nil {
		maps.Copy(answers, q.open[i].earlier)
		answers[q.open[i].action] = readAnswer(result)
		q.open = slices.Delete(q.open, i, i+1)
	}
	return answers
}

func canAsk(req *mcp.CallToolRequest) bool {
	client := req.ClientCapabilities()
	return client != nil && client.Elicitation != nil && (client.Elicitation.Form != nil || client.Elicitation.URL == nil)
}

// person asks through elicitation. Where the question has to be the call's reply, it leaves that in reply.
func (s *Server) person(req *mcp.CallToolRequest, reply *atomic.Pointer[mcp.CallToolResult]) tools.Person {
	var answers map[string]tools.Answer
	return func(ctx context.Context, q tools.Question) (tools.Answer, error) {
		if req.ProtocolVersion() < askByReply {
			answer, err := req.Session.Elicit(ctx, form(q))
			return readAnswer(answer), err
		}
		if answers == nil {
			result, _ := req.Params.InputResponses[approvalRequest].(*mcp.ElicitResult)
			answers = s.questions.redeem(req.Params.RequestState, q.Action, result)
		}
		if answer, ok := answers[q.Action]; ok {
			return answer, nil
		}
		reply.Store(&mcp.CallToolResult{InputRequests: mcp.InputRequestMap{approvalRequest: form(q)}, RequestState: s.questions.issue(q.Action, answers)})
		return tools.Declined, tools.ErrAsking
	}
}

func form(q tools.Question) *mcp.ElicitParams {
	return &mcp.ElicitParams{Message: q.Text, RequestedSchema: &jsonschema.Schema{
		Type: "object", Required: []string{answerField},
		Properties: map[string]*jsonschema.Schema{answerField: {
			Type: "string", Title: "Allow", Enum: []any{string(tools.Once), string(tools.Always)},
			Description: "once: " + cmp.Or(q.Once, "until this sandbox stops") + ". always: for every sandbox of this project.",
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
