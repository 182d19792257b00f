package tools

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"sandbox-mcp/internal/egress/rule"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
)

func networkTools() []Tool {
	return []Tool{
		Declare(Tool{Name: "install", Effect: Destroys, Idempotent: true, OpenWorld: true,
			Description: "Install a missing program or library in the sandbox, with the system's manager (apt, apk or dnf), pip or npm."}, installTool),
		Declare(Tool{Name: "git_clone", Effect: Adds, OpenWorld: true,
			Description: "Clone a repository into the sandbox. It works for GitHub, GitLab and the like even where exec cannot reach them."}, gitCloneTool),
		Declare(Tool{Name: "network_info", Effect: Reads,
			Description: "When a connection fails, see the policy and the hosts reached and refused. Also lists forwards and sandboxes' host names."}, networkInfoTool),
		Declare(Tool{Name: "request_egress", Effect: Adds, Idempotent: true, OpenWorld: true,
			Description: "Ask the user to let the sandbox reach a host that the network policy refused."}, requestEgressTool),
	}
}

type requestEgressInput struct {
	Host   string `arg:"host" about:"A name or an address, with :port to ask for that alone"`
	Reason string `arg:"reason" about:"Shown to the user"`
	Target
}

type requestEgressOutput struct {
	Host    string `json:"host"`
	Allowed bool   `json:"allowed"`
}

func (o requestEgressOutput) Text() string {
	if o.Allowed {
		return o.Host + " is allowed. Run the command again."
	}
	return "The user did not allow " + o.Host + "."
}

func requestEgressTool(ctx context.Context, s *Service, in requestEgressInput) (out requestEgressOutput, err error) {
	if link, err := url.Parse(in.Host); err == nil && link.Host != "" {
		in.Host = link.Host
	}
	wanted, err := rule.Parse(in.Host)
	if err != nil {
		return out, fmt.Errorf("`host`: %w", err)
	}
	if out.Host = wanted.String(); !wanted.Exact() {
		return out, fmt.Errorf("`host` must be one name or address, not %s; a person can allow more with: %s", out.Host, s.AllowCommand(state.HostApproval, out.Host))
	}
	to := wire.Destination{Host: out.Host}
	if host, port, err := net.SplitHostPort(out.Host); err == nil {
		to.Host = host
		to.Port, _ = strconv.Atoi(port)
	}
	box := s.Sandbox(in.Sandbox, sandbox.Always)
	verdict, err := keeper.Check.Call(ctx, box, to)
	if out.Allowed = verdict.Allowed; err != nil || verdict.Allowed {
		return out, err
	}
	if verdict.Denied {
		return out, fmt.Errorf("no approval opens %s; only network.deny and network.host_ports in %s decide that", out.Host, s.Config.Paths.File)
	}
	answer, err := Ask(ctx, Question{
		Action: strings.Join([]string{"egress", in.Sandbox, out.Host}, "\x00"),
		Text: fmt.Sprintf("Let the sandbox %q connect to %s?\nIt could then send that host anything that it holds.\nProject: %s\nThe agent's reason: %.300q",
			in.Sandbox, out.Host, s.Dir, in.Reason),
	})
	switch {
	case errors.Is(err, ErrAsking):
	case err != nil:
		err = fmt.Errorf("%w. Ask the user to run this in a terminal, then try again:\n%s", err, s.AllowCommand(state.HostApproval, out.Host))
	case answer == Once:
		_, err = keeper.Grant.Call(ctx, box, out.Host)
	case answer == Always:
		err = s.Approve(ctx, state.HostApproval, out.Host, "the client's prompt")
	default:
		notes.Addf(ctx, "Do not ask again; find a way without it.")
	}
	out.Allowed = answer != Declined
	return out, err
}

// maxContacts is how many of a sandbox's destinations are listed.
const maxContacts = 100

type contact struct {
	Sandbox string `json:"sandbox"`
	Host    string `json:"host"`
	Port    int    `json:"port,omitempty"`
	Count   int    `json:"count"`
	Reason  string `json:"reason,omitempty"`
	label   string
}

func (c contact) Text() string {
	return strings.TrimSpace(fmt.Sprintf("%s from %s, %s %s", c.label, c.Sandbox, plural.Of(c.Count, "time"), c.Reason))
}

type namedForward struct {
	Sandbox string `json:"sandbox"`
	state.Forward
}

func (f namedForward) Text() string {
	return fmt.Sprintf("localhost:%d to port %d of %s", f.HostPort, f.Port, f.Sandbox)
}

type policyInfo struct {
	Allow     []string `json:"allow"`
	Deny      []string `json:"deny"`
	HostPorts []int    `json:"host_ports"`
	Approved  []string `json:"approved"`
}

type networkInfoOutput struct {
	Addresses []string       `json:"addresses"` // by which sandboxes reach each other
	Forwards  []namedForward `json:"forwards"`
	Policy    policyInfo     `json:"policy"`
	Reached   []contact      `json:"reached"`
	Refused   []contact      `json:"refused"`
}

func (o networkInfoOutput) Text() string {
	return fmt.Sprintf("Sandboxes reach each other as: %s\nAllowed: %s\nApproved: %s\nDenied: %s\nHost ports, at host%s: %s\n"+
		"Forwards:\n%s\nReached:\n%s\nRefused:\n%s",
		commas(o.Addresses), commas(o.Policy.Allow), commas(o.Policy.Approved), commas(o.Policy.Deny), keeper.PeerSuffix, commas(o.Policy.HostPorts),
		lines(o.Forwards, "none"), lines(o.Reached, "none"), lines(o.Refused, "none"))
}

func networkInfoTool(ctx context.Context, s *Service, _ struct{}) (networkInfoOutput, error) {
	policy := s.Config.NetworkFor(sandbox.DefaultName)
	approved, unread := s.Approved(ctx, state.HostApproval)
	out := networkInfoOutput{Addresses: []string{}, Forwards: []namedForward{}, Reached: []contact{}, Refused: []contact{}, Policy: policyInfo{
		Allow: append([]string{}, policy.Allow...), Deny: append([]string{}, policy.Deny...),
		HostPorts: append([]int{}, policy.HostPorts...), Approved: append([]string{}, approved...),
	}}
	boxes, err := s.List(ctx)
	for _, box := range boxes {
		for _, f := range box.Forwards {
			out.Forwards = append(out.Forwards, namedForward{box.Name, f})
		}
		if !isUp(box) {
			continue
		}
		out.Addresses = append(out.Addresses, box.Name+keeper.PeerSuffix)
		if own := s.Config.NetworkFor(box.Name); fmt.Sprint(own) != fmt.Sprint(policy) {
			notes.Addf(ctx, "%s has a policy of its own: allow %s; deny %s; host ports %s.", box.Name, commas(own.Allow), commas(own.Deny), commas(own.HostPorts))
		}
		out.addTraffic(ctx, s, box.Name)
	}
	return out, errors.Join(unread, err)
}

func (o *networkInfoOutput) addTraffic(ctx context.Context, s *Service, name string) {
	contacts, _ := keeper.Traffic.Call(ctx, s.Sandbox(name, sandbox.IfRunning), wire.None{}) // it may have just stopped
	if len(contacts) > maxContacts {
		contacts = contacts[len(contacts)-maxContacts:]
		notes.Addf(ctx, "Only the newest %d destinations of a sandbox are listed; `sandbox-mcp audit` has more.", maxContacts)
	}
	for _, c := range contacts {
		entry := contact{Sandbox: name, Host: c.Host, Port: c.Port, Count: c.Count, Reason: c.Reason, label: c.String()}
		if c.Allowed {
			o.Reached = append(o.Reached, entry)
		} else {
			o.Refused = append(o.Refused, entry)
		}
	}
}
