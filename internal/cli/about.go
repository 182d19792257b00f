package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/hostfs"
)

// releaseOf returns the version that make stamped, or else the one that Go did.
func releaseOf(stamped string) string {
	if stamped != "dev" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return stamped
}

func versionCommand(version string) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Example: "  sandbox-mcp version --json",
		RunE: func(*cobra.Command, []string) error {
			if !asJSON {
				fmt.Println("sandbox-mcp", version)
				return nil
			}
			return printJSON(struct {
				Version string `json:"version"`
				OS      string `json:"os"`
				Arch    string `json:"arch"`
				Go      string `json:"go"`
			}{version, runtime.GOOS, runtime.GOARCH, runtime.Version()})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with the platform")
	return cmd
}

func configCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "config", Short: "Check the settings and print those in effect", Args: cobra.NoArgs,
		Long: "Check the settings, and print those in effect as a settings file: flags over variables over the file\n" +
			"over the defaults. A fault is reported with its line, and the status is 1.",
		Example: "  sandbox-mcp config\n  sandbox-mcp config --config new.toml --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := config.Load(cmd.Flags())
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(settings)
			}
			file := settings.Paths.File
			if !hostfs.Exists(file) {
				file += " (not there)"
			}
			printText(fmt.Sprintf("# settings:  %s\n# state:     %s\n# downloads: %s\n\n%s",
				oneLine(file), oneLine(settings.Paths.State), oneLine(settings.Paths.Cache), settings.TOML()))
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
