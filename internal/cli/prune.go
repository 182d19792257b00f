package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/sandbox"
)

func pruneCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use: "prune", Short: "Free disk space in every project; asks before it removes a workspace", Args: cobra.NoArgs,
		Long: "Free what can be made again: unused layers, unpacked images, templates, old kernels and the build cache.\n" +
			"Then list the workspaces of destroyed sandboxes, and what belongs to projects that have gone, and ask before removing those.",
		Example: "  sandbox-mcp prune",
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, _ []string) error {
			freed, err := p.Prune(ctx)
			if err != nil {
				return err
			}
			printText(fmt.Sprintf("Freed %v that nothing needs.", config.Size(freed)))
			return pruneLeftovers(ctx, p, yes)
		}),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "remove the workspaces that are listed without asking")
	return cmd
}

func pruneLeftovers(ctx context.Context, p *sandbox.Project, yes bool) error {
	leftovers, err := p.Leftovers(ctx)
	if err != nil || len(leftovers) == 0 {
		return err
	}
	rows := [][]string{{"NAME", "PROJECT", "SIZE", "WHAT"}}
	for _, l := range leftovers {
		rows = append(rows, []string{l.Name, l.Project, config.Size(l.Size).String(), l.Kind})
	}
	printTable(rows...)
	if !yes {
		if yes, err = confirm(ctx, os.Stdin, os.Stderr, fmt.Sprintf("Remove %s for good?", plural.Of(len(leftovers), "leftover"))); err != nil {
			return err
		}
	}
	if !yes {
		printText("They are kept. `sandbox-mcp prune --yes` removes them without asking.")
		return nil
	}
	removed := 0
	for _, l := range leftovers {
		if failure := l.Remove(ctx); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", l.Name, failure))
		} else {
			removed++
		}
	}
	_, failure := p.Prune(ctx)
	printText(fmt.Sprintf("Removed %d of %d.", removed, len(leftovers)))
	return errors.Join(err, failure)
}
