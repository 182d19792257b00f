package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/sandbox/doctor"
)

func doctorCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Show what this host can run, and that a sandbox keeps its promises",
		Long: `Show which isolations this host can run, with the fix for each that it cannot. Then start a sandbox under your
settings and have it attack canaries that doctor has set up. The status is 1 unless every promise held.`,
		Example: "  sandbox-mcp doctor\n  sandbox-mcp doctor --isolation process --json",
		Args:    cobra.NoArgs,
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, _ []string) error {
			return runDoctor(ctx, p, asJSON)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	return cmd
}

var (
	errNotHeld = errors.New("a promise did not hold; run no untrusted code under these settings")
	// errNoIsolation is errNotHeld where the settings promise nothing.
	errNoIsolation = errors.New(`isolation "none" makes no promise; keep it for code that you trust`)
)

// runDoctor prints the report, and fails unless a sandbox started and kept every promise.
func runDoctor(ctx context.Context, p *sandbox.Project, asJSON bool) error {
	report := doctor.Examine(ctx, p.Config)
	if !asJSON {
		printReport(report)
	} else if err := printJSON(report); err != nil {
		return err
	}
	switch {
	case report.Error != "":
		return errors.New(report.Error)
	case report.Sound():
		return nil
	case report.Isolation == config.None:
		return errNoIsolation
	default:
		return errNotHeld
	}
}

func printReport(report doctor.Report) {
	words := func(yes bool, word string) string {
		if yes {
			return word
		}
		return "not " + word
	}
	text := "This host:\n"
	for _, finding := range report.Tiers {
		text += fmt.Sprintf("  %-10s %s\n", finding.Isolation, words(finding.Available, "available"))
		if finding.Detail != "" {
			text += fmt.Sprintf("  %-10s %s\n", "", oneLine(finding.Detail))
		}
	}
	if len(report.Checks) > 0 {
		text += fmt.Sprintf("\nA sandbox with isolation %s (driver %s, image %s):\n", report.Isolation, report.Driver, report.Image)
	}
	for _, check := range report.Checks {
		text += fmt.Sprintf("  %-10s %s\n", words(check.Held, "held"), check.Promise)
		if check.Detail != "" {
			text += fmt.Sprintf("  %-10s %s\n", "", oneLine(check.Detail))
		}
	}
	printText(text)
}
