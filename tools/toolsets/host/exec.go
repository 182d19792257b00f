package host

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/hostcmd"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/transfer"
	"sandbox-mcp/state"
	"sandbox-mcp/tools"
)

// argv is a list that, unlike a plain []string, is never made by splitting a line.
type argv []string

type execInput struct {
	Argv    argv    `arg:"argv" about:"The program, then each argument"`
	Workdir string  `arg:"workdir" default:"" about:"The project directory by default"`
	Timeout float64 `arg:"timeout" default:"600" about:"Seconds until it is killed; 0 is never"`
}

func execute(ctx context.Context, s *tools.Service, in execInput) (out tools.ExecReply, err error) {
	guard, err := s.Guard(ctx)
	if err != nil {
		return out, err
	}
	h := hostcmd.Host{Rules: guard.Rules()}
	c, why, err := authorize(ctx, s, h, in)
	if err != nil {
		recordOutcome(ctx, s, audit.Event{Subject: "run " + strings.Join(in.Argv, " ")}, err)
		return out, err
	}
	// The log comes first, so that nothing runs off the record.
	event := audit.Event{Subject: "run " + h.Exact(masked(ctx, c)).String(), Detail: "started, " + why}
	if err := record(ctx, s, event); err != nil {
		return out, err
	}
	progress.Step(ctx, "Running on the host")
	res, err := h.Run(ctx, c, time.Duration(in.Timeout*float64(time.Second)), s.Config.MaxOutput)
	out = s.ShowExec(ctx, res)
	event.Detail, event.ExitCode, event.DurationMS = "ended", out.ExitCode, out.DurationMS
	recordOutcome(ctx, s, event, err)
	return out, err
}

// masked hides secrets before quoting can disguise them.
func masked(ctx context.Context, c hostcmd.Command) hostcmd.Command {
	shown := hostcmd.Command{Dir: c.Dir}
	for _, arg := range c.Args {
		shown.Args = append(shown.Args, tools.SecretsOf(ctx).Mask(arg))
	}
	return shown
}

// authorize returns the command that may run, and why it may.
func authorize(ctx context.Context, s *tools.Service, h hostcmd.Host, in execInput) (c hostcmd.Command, why string, err error) {
	if err := hostcmd.CheckArgs(in.Argv); err != nil {
		return c, "", err
	}
	if c.Dir, err = h.Resolve(cmp.Or(in.Workdir, ".")); err != nil {
		return c, "", err
	}
	approved, err := s.Approved(ctx, state.CommandApproval)
	if err != nil {
		return c, "", err
	}
	for _, line := range approved {
		pattern, err := h.Parse(line)
		if err != nil || pattern.String() != line { // its folder has become a link
			continue
		}
		if c, ok := h.Match(pattern, c.Dir, in.Argv, func(path string) bool { return transfer.HoldsSecret(ctx, path) }); ok {
			return c, "allowed by the approval " + line, h.Runnable(c)
		}
	}
	program, err := h.Program(in.Argv[0], c.Dir)
	if c.Args = append([]string{program}, in.Argv[1:]...); err == nil {
		err = h.Runnable(c)
	}
	if err == nil {
		err = askPerson(ctx, s, h, c)
	}
	return c, "allowed at the client's prompt", err
}

func askPerson(ctx context.Context, s *tools.Service, h hostcmd.Host, c hostcmd.Command) error {
	exact := h.Exact(c)
	once := h.Lasting(exact)
	always := `"always" allows exactly this command again.`
	if once != nil {
		always = fmt.Sprintf("Either answer allows it only this once, because %v.", once)
	}
	content := fingerprint(h, c.Args[0])
	answer, err := tools.Ask(ctx, tools.Question{
		Action: strings.Join(append([]string{"command", s.Dir, c.Dir, content}, c.Args...), "\x00"),
		Text:   fmt.Sprintf("Let the model run this on your machine?\n\n%s\n\nProject: %s\n%s\n%s", exact, s.Dir, hostcmd.Warning, always),
		Once:   "for this run alone",
	})
	switch {
	case errors.Is(err, tools.ErrAsking):
		return err
	case err != nil && once != nil:
		return fmt.Errorf("`%s` needs a person's approval each time, because %w, and %w. Run it in the sandbox with `exec`, or ask the user to run it", exact, once, err)
	case err != nil:
		return fmt.Errorf("`%s` matches no approved command (see `list_host_access`), and %w. Ask the user to run this in a terminal, then try again:\n%s",
			exact, err, s.AllowCommand(state.CommandApproval, exact.String()))
	case answer == tools.Declined:
		return fmt.Errorf("`%s` was not run: %w", exact, tools.ErrDeclined)
	case fingerprint(h, c.Args[0]) != content:
		return fmt.Errorf("%q changed while the user was asked, so it was not run; try again", c.Args[0])
	case answer == tools.Always && once == nil:
		return s.Approve(ctx, state.CommandApproval, exact.String(), "the client's prompt")
	case answer == tools.Always:
		notes.Addf(ctx, "It was allowed only this once, because %v.", once)
	}
	return nil
}

// fingerprint ties an answer to the content of a program that the model can write.
func fingerprint(h hostcmd.Host, program string) string {
	if info, err := os.Stat(program); err != nil || !info.Mode().IsRegular() || !h.Writable(program) {
		return ""
	}
	sum := sha256.New()
	if f, err := os.Open(program); err == nil {
		defer f.Close()
		_, _ = io.Copy(sum, f) // what is cut short differs
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}
