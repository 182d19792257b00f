package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"sandbox-mcp/sandbox"
)

func listCommand() *cobra.Command {
	var all, asJSON bool
	cmd := &cobra.Command{
		Use: "ls", Short: "List this project's sandboxes", Args: cobra.NoArgs,
		Example: "  sandbox-mcp ls\n  sandbox-mcp ls --all --json",
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, _ []string) error {
			list := p.List
			if all {
				list = p.ListAll
			}
			boxes, err := list(ctx)
			if err != nil {
				return err
			}
			return printList(boxes, asJSON, []string{"NAME", "STATE", "ISOLATION", "IMAGE", "PORTS", "PROJECT"}, sandboxRow)
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "list every project's")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func sandboxRow(box sandbox.Summary) []string {
	var ports []string
	for _, f := range box.Forwards {
		ports = append(ports, fmt.Sprintf("%d->%d", f.HostPort, f.Port))
	}
	return []string{box.Name, string(box.State), string(box.Isolation), box.Image, strings.Join(ports, ","), box.Project}
}

func stopCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use: "stop [NAME | --all]", Short: "Stop a sandbox, keeping its files", Args: cobra.MaximumNArgs(1),
		Example:           "  sandbox-mcp stop build\n  sandbox-mcp stop --all",
		ValidArgsFunction: firstArgument(completeSandboxes),
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, args []string) error {
			switch {
			case all && len(args) > 0:
				return errors.New("give a name or --all, not both")
			case all:
				return stopAll(ctx, p.Manager)
			default:
				return p.Stop(ctx, append(args, sandbox.DefaultName)[0])
			}
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "stop every sandbox of every project")
	return cmd
}

func stopAll(ctx context.Context, m *sandbox.Manager) error {
	boxes, err := m.ListAll(ctx)
	var stops errgroup.Group
	stops.SetLimit(16)
	for _, box := range boxes {
		if box.State != sandbox.Stopped && box.State != sandbox.Workspace && box.Parent == "" { // children end with their parents
			stops.Go(func() error { return m.Project(box.Project).Stop(ctx, box.Name) })
		}
	}
	return errors.Join(err, stops.Wait())
}
