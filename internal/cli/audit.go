package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/sandbox"
)

func auditCommand() *cobra.Command {
	var verify, follow, asJSON bool
	cmd := &cobra.Command{
		Use: "audit", Short: "Print this project's commands, connections and approvals, oldest first", Args: cobra.NoArgs,
		Example: `  sandbox-mcp audit --follow
  sandbox-mcp audit --json | jq 'select(.kind == "refuse")'
  sandbox-mcp audit --verify`,
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, _ []string) error {
			if verify {
				events, err := p.Audit().Verify(ctx)
				if err == nil {
					printText(fmt.Sprintf("The chain is intact. Events: %d.", events))
				}
				return err
			}
			err := p.Audit().Read(ctx, follow, func(event audit.Event) error {
				secrets, err := p.Secrets().Current() // some may be newer than the event
				if err != nil {
					return err
				}
				event = event.Masked(secrets)
				if asJSON {
					return printJSON(event)
				}
				printText(describeEvent(event))
				return nil
			})
			if follow && ctx.Err() != nil {
				return nil // a signal is how following ends
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&verify, "verify", false, "check the chain of hashes instead, and exit 1 if it is broken")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing new events")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each event")
	cmd.MarkFlagsMutuallyExclusive("verify", "follow")
	cmd.MarkFlagsMutuallyExclusive("verify", "json")
	return cmd
}

func describeEvent(e audit.Event) string {
	line := fmt.Sprintf("%s  %-10s %-8s  %s", e.Time.Local().Format(time.DateTime), cmp.Or(e.Sandbox, "-"), e.Kind, e.Subject)
	if e.Detail != "" {
		line += "  (" + e.Detail + ")"
	}
	if e.ExitCode != nil {
		line += fmt.Sprintf("  exit %d", *e.ExitCode)
	}
	return oneLine(line)
}
