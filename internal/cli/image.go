package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/state"
)

func imageCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "image", Short: "Manage the images that sandboxes start from"}
	cmd.AddCommand(&cobra.Command{
		Use: "pull REF", Short: "Fetch an image from a registry, with Docker's logins", Args: cobra.ExactArgs(1),
		Example: "  sandbox-mcp image pull node:22",
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, args []string) error {
			return reportStored(p.PullImage(ctx, args[0]))
		}),
	}, &cobra.Command{
		Use: "import NAME FILE", Short: "Store a root file system tar, an OCI layout or a `docker save` archive", Args: cobra.ExactArgs(2),
		Example: "  docker save myapp | sandbox-mcp image import myapp /dev/stdin",
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, args []string) error {
			return reportStored(p.ImportImage(ctx, args[0], args[1]))
		}),
	}, &cobra.Command{
		Use: "ls", Short: "List the stored images", Args: cobra.NoArgs,
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, _ []string) error {
			images, err := p.Images(ctx)
			if err != nil {
				return err
			}
			rows := [][]string{{"NAME", "SIZE", "DIGEST"}}
			for _, image := range images {
				rows = append(rows, []string{image.Name, config.Size(image.Size).String(), fmt.Sprintf("%.19s", image.Digest)})
			}
			printTable(rows...)
			return nil
		}),
	}, &cobra.Command{
		Use: "rm NAME", Short: "Remove an image; sandboxes that run it keep it", Args: cobra.ExactArgs(1),
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, args []string) error {
			freed, err := p.RemoveImage(ctx, args[0])
			if err == nil {
				printText(fmt.Sprintf("Removed %s, freeing %v.", args[0], config.Size(freed)))
			}
			return err
		}),
	})
	return cmd
}

func reportStored(image state.Image, err error) error {
	if err == nil {
		printText(fmt.Sprintf("Stored %s (%v).", image.Name, config.Size(image.Size)))
	}
	return err
}
