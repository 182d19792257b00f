package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/sandbox"
)

func undoCommand() *cobra.Command {
	var list bool
	cmd := &cobra.Command{
		Use: "undo", Short: "Put back what a tool last replaced on this machine", Args: cobra.NoArgs,
		Long: `Put back the files that the last apply, host_file_write or download with overwrite replaced or deleted in this
project, and remove those that the first two added. A file that has changed since is left alone. Run it again for the
one before.`,
		Example: `  sandbox-mcp undo --list
  sandbox-mcp undo`,
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, _ []string) error {
			if !list {
				return undoLast(ctx, p)
			}
			rows := [][]string{{"WHEN", "PATHS", "WHAT"}}
			for _, past := range p.Undo().List() {
				rows = append(rows, []string{past.Time.Local().Format(time.DateTime), strconv.Itoa(past.Count), past.Label})
			}
			printTable(rows...)
			return nil
		}),
	}
	cmd.Flags().BoolVar(&list, "list", false, "list what can be undone, newest first")
	return cmd
}

func undoLast(ctx context.Context, p *sandbox.Project) error {
	past, outcomes, err := p.Undo().Undo(ctx)
	if len(outcomes) == 0 {
		return err
	}
	printText(fmt.Sprintf("Undoing the %s, of %s.", oneLine(past.Label), past.Time.Local().Format(time.DateTime)))
	left := 0
	for _, o := range outcomes {
		switch path := oneLine(o.Path); {
		case o.Err != nil && o.Kept != "":
			printText(fmt.Sprintf("left alone  %s: %v; its old content is in %s", path, o.Err, o.Kept))
		case o.Err != nil:
			printText(fmt.Sprintf("left alone  %s: %v", path, o.Err))
		case o.Removed:
			printText("removed     " + path)
		default:
			printText("restored    " + path)
		}
		if o.Err != nil {
			left++
		}
	}
	log := p.Audit()
	defer log.Close()
	if err == nil {
		err = log.Append(audit.Event{Kind: audit.Files, Subject: "undo " + past.Label, Detail: fmt.Sprintf("%s, %d left alone", plural.Of(len(outcomes), "path"), left)})
	}
	if err == nil && left > 0 {
		return fmt.Errorf("it left %d of %s alone", left, plural.Of(len(outcomes), "path"))
	}
	return err
}
