package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"sandbox-mcp/internal/hostcmd"
	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/state"
)

// byCommandLine is how the audit log says that an approval changed here.
const byCommandLine = "the command line"

func allowCommand() *cobra.Command {
	var list, revoke bool
	cmd := &cobra.Command{
		Use: "allow [--revoke] host|path|command VALUE | --list", Short: "Let the model reach a host, use a path or run a command in this project",
		Long: `Let the model reach a host, or use a path or run a command on this machine, in this project and until you revoke it.
A host is written as in network.allow. A folder is allowed with what it holds, apart from secret files and
those that can run code, such as .git and .vscode: allow each of those by its own name.
A command is for the toolset host, and is one quoted value. In it * stands for a plain name, never an option, and a
last ... for any number of those. It holds in the project directory, unless it starts with "cd FOLDER &&".
Only a person can approve: the question is asked on the terminal, and nothing skips it.`,
		Example: `  sandbox-mcp allow host api.example.com
  sandbox-mcp allow host '*.example.com'
  sandbox-mcp allow path ~/datasets
  sandbox-mcp allow command 'git add ...'
  sandbox-mcp allow --list
  sandbox-mcp allow --revoke host api.example.com`,
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, args []string) error {
			switch {
			case list && !revoke && len(args) == 0:
				return listApprovals(ctx, p)
			case len(args) > 2 && args[0] == state.CommandApproval:
				return errors.New("put the whole command in quotes, as in `allow command 'git log *'`")
			case list || len(args) != 2:
				return errors.New("use `allow host|path|command VALUE`, `allow --revoke host|path|command VALUE` or `allow --list`")
			}
			kind := args[0]
			value, err := p.CanonicalApproval(ctx, kind, args[1])
			if err != nil {
				return err
			}
			change, done := p.Revoke, "Revoked"
			if !revoke {
				change, done = p.Approve, "Allowed"
				if err := confirmApproval(ctx, p, kind, value); err != nil {
					return err
				}
			}
			if err := change(ctx, kind, value, byCommandLine); err != nil {
				return err
			}
			printText(fmt.Sprintf("%s %s for %s.", done, value, p.Dir))
			return nil
		}),
	}
	cmd.Flags().BoolVar(&list, "list", false, "list this project's approvals")
	cmd.Flags().BoolVar(&revoke, "revoke", false, "take an approval back")
	return cmd
}

// approvalQuestion says what an approval would allow, or why it would be of no use.
func approvalQuestion(ctx context.Context, p *sandbox.Project, kind, value string) (string, error) {
	if kind == state.HostApproval {
		return fmt.Sprintf("Let its sandboxes reach the %s %s", kind, oneLine(value)), nil
	}
	guard, err := p.Guard(ctx)
	if err != nil {
		return "", err
	}
	if kind == state.CommandApproval {
		return commandQuestion(hostcmd.Host{Rules: guard.Rules()}, value)
	}
	if refused := guard.Rules().Check(value, hostpath.Read); refused != nil && refused.Final {
		return "", refused
	}
	return "Let the model read and write the path " + oneLine(value), nil
}

func commandQuestion(h hostcmd.Host, value string) (string, error) {
	pattern, err := h.Parse(value)
	if err != nil {
		return "", err
	}
	if err := h.Runnable(hostcmd.Command{Dir: pattern.Dir, Args: []string{pattern.Program}}); err != nil {
		return "", err
	}
	if err := h.Lasting(pattern); err != nil {
		return "", fmt.Errorf("%w, so allowing it would allow anything; keep the program outside the project and host.roots", err)
	}
	return fmt.Sprintf("Command: %s\n%s\nLet the model run that on this machine", pattern, hostcmd.Warning), nil
}

func listApprovals(ctx context.Context, p *sandbox.Project) error {
	approvals, err := p.Approvals(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"KIND", "VALUE", "GRANTED"}}
	for _, a := range approvals {
		rows = append(rows, []string{a.Kind, a.Value, a.Granted.Local().Format(time.DateTime)})
	}
	printTable(rows...)
	return nil
}

// confirmApproval asks on the controlling terminal, because stdin may be a model's pipe.
func confirmApproval(ctx context.Context, p *sandbox.Project, kind, value string) error {
	question, err := approvalQuestion(ctx, p, kind, value)
	if err != nil {
		return err
	}
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("an approval needs a person at a terminal, and there is no terminal here; run this in one:\n  %s", p.AllowCommand(kind, value))
	}
	defer tty.Close()
	if yes, err := confirm(ctx, tty, tty, fmt.Sprintf("Project: %s\n%s from now on?", oneLine(p.Dir), question)); !yes {
		return errors.Join(err, errors.New("nothing was allowed"))
	}
	return nil
}
