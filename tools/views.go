package tools

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/transfer"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
)

// Views returns the reads that are safe to poll: they start no sandbox and keep
// none awake. They are declared like tools, and no model is offered them.
var Views = sync.OnceValue(func() []Tool {
	return []Tool{
		Declare(Tool{Name: "overview", Description: "Every sandbox, with the usage, jobs and commands of those that run."},
			func(ctx context.Context, s *Service, _ struct{}) (Overview, error) { return s.Overview(ctx) }),
		Declare(Tool{Name: "job", Description: "The end of a job's output, if its sandbox runs."}, jobView),
		Declare(Tool{Name: "changes", Description: "The diff of a running sandbox, for the reviewer named in the header Sandbox-Reviewer."}, changesView),
		Declare(Tool{Name: "connections", Description: "What a running sandbox has reached and been refused, newest first, and the project's approved hosts."}, connectionsView),
	}
})

// viewPatience keeps a guest that does not answer from holding up the rest.
const viewPatience = 2 * time.Second

// textless is a reply for programs alone.
type textless struct{}

func (textless) Text() string { return "" }

// Overview is a project at one moment.
type Overview struct {
	textless
	Project   string    `json:"project"`
	Time      time.Time `json:"time"`
	Sandboxes []Glimpse `json:"sandboxes"`
}

// Glimpse is one sandbox of an Overview.
type Glimpse struct {
	sandbox.Summary
	Usage    *Usage              `json:"usage,omitempty"` // nil unless it runs and answers
	Jobs     []string            `json:"running_jobs,omitempty"`
	Commands []keeper.Unfinished `json:"running_commands,omitempty"`
}

// Usage is what a guest says that it uses. Sizes are bytes.
type Usage struct {
	CPUSeconds  float64 `json:"cpu_seconds"`
	MemoryUsed  int64   `json:"memory_used"`
	MemoryTotal int64   `json:"memory_total"`
	DiskFree    int64   `json:"disk_free"`
	Processes   int     `json:"processes"`
}

// Overview looks at every sandbox without disturbing any.
func (s *Service) Overview(ctx context.Context) (Overview, error) {
	boxes, err := s.List(ctx)
	out := Overview{Project: s.Dir, Time: time.Now().UTC(), Sandboxes: make([]Glimpse, len(boxes))}
	ctx, cancel := context.WithTimeout(ctx, viewPatience)
	defer cancel()
	var looks sync.WaitGroup
	for i, box := range boxes {
		if out.Sandboxes[i].Summary = box; box.State == sandbox.Running {
			looks.Go(func() { s.glimpse(ctx, &out.Sandboxes[i]) })
		}
	}
	looks.Wait()
	return out, err
}

// glimpse leaves out what a sandbox does not tell: it may be starting, stopping or stuck.
func (s *Service) glimpse(ctx context.Context, g *Glimpse) {
	box := s.Look(g.Name)
	defer box.Close()
	g.Commands, _ = keeper.Underway.Call(ctx, box, wire.None{})
	stats, err := wire.Stats.Call(ctx, box, wire.None{})
	if err != nil {
		return
	}
	g.Usage = &Usage{stats.CPUSeconds, stats.MemoryUsed, stats.MemoryTotal, stats.DiskFree, stats.Processes}
	g.Jobs, _ = runningJobs(ctx, box)
}

type jobViewInput struct {
	Name string `arg:"name"`
	Tail int    `arg:"tail" default:"200" about:"Last lines; 0 is all"`
	Target
}

func jobView(ctx context.Context, s *Service, in jobViewInput) (jobOutput, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*viewPatience)
	defer cancel()
	box := s.Look(in.Sandbox)
	defer box.Close()
	// More than the agent ever has to cut, so that looking writes no file in the sandbox.
	const whole = 4 << 20
	res, err := keeper.PeekLogs.Call(ctx, box, wire.LogsRequest{Name: in.Name, Tail: in.Tail, MaxOutput: whole})
	if head := res.Output.Head; len(head) > s.Config.MaxOutput {
		res.Output.Head = head[len(head)-s.Config.MaxOutput:]
	}
	return jobOutput{Output: s.ShowPart(ctx, res.Output), Running: res.Running, ExitCode: res.ExitCode}, err
}

type changesOutput struct {
	textless
	Diff string `json:"diff"`
	Cut  bool   `json:"cut"` // it is too long, and this is its start
}

// changesView is diff without max_output, since a person must be able to see all that they apply.
func changesView(ctx context.Context, s *Service, in Target) (out changesOutput, err error) {
	const maxDiff = 4 << 20
	req := transfer.DiffRequest{MaxOutput: maxDiff, Reviewer: cmp.Or(reviewerOf(ctx), "onlooker")}
	if req.Guard, err = s.Guard(ctx); err != nil {
		return out, err
	}
	box := s.Look(in.Sandbox)
	defer box.Close()
	diff, err := keeper.PeekDiff.Call(ctx, box, req)
	if out.Cut = diff.Omitted > 0; out.Cut {
		diff.Head = SecretsOf(ctx).MaskEnd(diff.Head)
	}
	out.Diff, _ = clip.Clean(diff.Head)
	return out, err
}

type connection struct {
	Host    string `json:"host"`
	Port    int    `json:"port,omitempty"`
	Count   int    `json:"count"`
	Refused bool   `json:"refused"`
	Reason  string `json:"reason,omitempty"`
	// Of a refused one: whether a person can allow it, and whether one has since.
	Askable    bool `json:"askable,omitempty"`
	AllowedNow bool `json:"allowed_now,omitempty"`
}

type connectionsOutput struct {
	textless
	Connections []connection `json:"connections"`
	Approved    []string     `json:"approved"`
}

func connectionsView(ctx context.Context, s *Service, in Target) (connectionsOutput, error) {
	approved, err := s.Approved(ctx, state.HostApproval)
	out := connectionsOutput{Connections: []connection{}, Approved: append([]string{}, approved...)}
	box := s.Look(in.Sandbox)
	defer box.Close()
	contacts, _ := keeper.Traffic.Call(ctx, box, wire.None{}) // one that does not run has none
	for _, c := range slices.Backward(contacts) {
		if len(out.Connections) == maxContacts {
			notes.Addf(ctx, "Only the newest %d destinations are listed; `sandbox-mcp audit` has more.", maxContacts)
			break
		}
		entry := connection{Host: c.Host, Port: c.Port, Count: c.Count, Refused: !c.Allowed, Reason: c.Reason}
		if entry.Refused && c.Askable {
			verdict, _ := keeper.PeekCheck.Call(ctx, box, wire.Destination{Host: c.Host, Port: c.Port})
			entry.Askable, entry.AllowedNow = !verdict.Allowed && !verdict.Denied, verdict.Allowed
		}
		out.Connections = append(out.Connections, entry)
	}
	return out, err
}
