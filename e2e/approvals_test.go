package e2e

import (
	"context"
	"errors"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"sandbox-mcp/internal/testkit"
)

// person answers a client's prompts.
type person struct {
	mu      sync.Mutex
	answer  string // empty to decline
	prompts []string
}

func accept(answer string) *mcp.ElicitResult {
	return &mcp.ElicitResult{Action: "accept", Content: args{"answer": answer}}
}

func (p *person) elicit(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.prompts = append(p.prompts, request.Params.Message)
	if p.answer == "" {
		return &mcp.ElicitResult{Action: "decline"}, nil
	}
	return accept(p.answer), nil
}

// expect sets the next answer, and returns the prompts since the last time.
func (p *person) expect(answer string) (prompts []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	prompts, p.prompts, p.answer = p.prompts, nil, answer
	return prompts
}

func egress(host string) args { return args{"host": host, "reason": "to fetch a page"} }

// asks calls request_egress, which must cause the only prompt since the last.
func (p *person) asks(t *testing.T, c *client, host, answer string) {
	t.Helper()
	equal(t, "prompts that nobody asked for", p.expect(answer), nil)
	equal(t, "allowed", c.call(t, "request_egress", egress(host)).Allowed, answer != "")
	prompts := p.expect("")
	equal(t, "prompts", len(prompts), 1)
	matches(t, strings.Join(prompts, "\n"), host, "to fetch a page")
}

func TestRequestEgress(t *testing.T) {
	for protocol, tier := range map[string]*tier{"2025-11-25": ordinary, "2026-07-28": host} {
		t.Run(protocol, func(t *testing.T) {
			person, world := &person{}, newWorld(t)
			home := world.project(t, tier, "[network]\ndeny = ['denied.test']")
			c := connectAs(t, testkit.Dialer{Protocol: protocol, Elicit: person.elicit}, home)
			equal(t, "protocol", c.MCP.InitializeResult().ProtocolVersion, protocol)

			c.blocked(t, get+"https://once.test", "once.test")
			person.asks(t, c, "once.test", "once")
			person.asks(t, c, "always.test", "always")
			person.asks(t, c, "declined.test", "")
			c.reaches(t, "https://once.test")
			c.reaches(t, "https://always.test")
			c.fails(t, get+"https://declined.test")
			matches(t, strings.Join(c.call(t, "network_info", nil).Policy.Approved, " "), "always.test")

			person.expect("always")
			c.refuses(t, "request_egress", egress("denied.test"), "deny")
			c.fails(t, get+"https://denied.test")

			c.cli(t, "stop", "default")
			c.reaches(t, "https://always.test")
			c.blocked(t, get+"https://once.test", "once.test")
			connect(t, world.project(t, tier, "")).blocked(t, get+"https://always.test", "always.test")
			equal(t, "prompts that nobody asked for", person.expect(""), nil)
		})
	}
}

func TestAnswersAreBoundToTheirQuestion(t *testing.T) {
	home := newWorld(t).project(t, host, "")
	home = home.With("CLAUDE_PROJECT_DIR=" + home.Project) // or the first question is for the client's roots
	c := connectAs(t, testkit.Dialer{Elicit: (&person{}).elicit, ByHand: true}, home)
	c.sh(t, "true")
	ask := func(host string) *mcp.CallToolResult {
		question, err := c.MCP.CallTool(t.Context(), &mcp.CallToolParams{Name: "request_egress", Arguments: egress(host)})
		testkit.Check(t, err)
		equal(t, "questions", len(question.InputRequests), 1)
		return question
	}
	// An error, a refusal and a new question are all fair replies, so only the effect is checked.
	answer := func(question *mcp.CallToolResult, state, host string) {
		responses := mcp.InputResponseMap{}
		for id := range question.InputRequests {
			responses[id] = accept("once")
		}
		_, _ = c.MCP.CallTool(t.Context(), &mcp.CallToolParams{
			Name: "request_egress", Arguments: egress(host), InputResponses: responses, RequestState: state,
		})
	}

	question := ask("asked.test")
	answer(question, "", "asked.test")
	answer(question, "forged", "asked.test")
	answer(question, question.RequestState, "other.test")
	c.fails(t, get+"https://asked.test || "+get+"https://other.test")

	question = ask("asked.test")
	answer(question, question.RequestState, "asked.test")
	c.reaches(t, "https://asked.test")

	c.cli(t, "stop", "default")
	c.sh(t, "true")
	answer(question, question.RequestState, "asked.test")
	c.fails(t, get+"https://asked.test")
}

func TestApprovalOnTheCommandLine(t *testing.T) {
	c := connect(t, newWorld(t).project(t, host, ""))
	c.sh(t, "true")
	r, err := c.try(t.Context(), "request_egress", egress("asked.test"))
	testkit.Check(t, err)
	line := regexp.MustCompile("/[^\\s`]*/sandbox-mcp [^\n`]*").FindString(r.Text)
	if !r.IsError || !strings.Contains(line, "allow host") || !strings.Contains(line, "--project") {
		t.Fatalf("want an error with a whole command line, but %v", r)
	}
	// The line is run from another folder, away from any terminal that the tests have.
	paste := func() *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), "timeout", "--foreground", "60", "sh", "-c", line)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", c.home.Command().Env, &syscall.SysProcAttr{Setsid: true}
		return cmd
	}

	piped := paste()
	piped.Stdin = strings.NewReader("y\n")
	if output, err := piped.CombinedOutput(); err == nil {
		t.Errorf("allow succeeded without a terminal: %s", output)
	}
	c.fails(t, get+"https://asked.test")

	typed := paste()
	terminal, err := pty.Start(typed)
	testkit.Check(t, err)
	defer terminal.Close()
	_, err = terminal.WriteString("y\n")
	testkit.Check(t, errors.Join(err, typed.Wait()))
	c.reaches(t, "https://asked.test")
	matches(t, c.cli(t, "allow", "--list"), `asked\.test`)

	c.cli(t, "allow", "--revoke", "host", "asked.test")
	c.fails(t, get+"https://asked.test")
}
