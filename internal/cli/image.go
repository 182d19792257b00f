package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/state"
)

func imageCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "image", Short: "Manage the images that sandboxes start from", Example: "  sandbox-mcp image ls"}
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
	}, imageExportCommand(), imageBuildCommand(), imageListCommand(), &cobra.Command{
		Use: "rm NAME", Short: "Remove an image; sandboxes that run it keep it", Args: cobra.ExactArgs(1),
		Example: "  sandbox-mcp image rm node:22",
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

type listedImage struct {
	Name   string `json:"name"`
	Kind   string `json:"kind"`
	Size   int64  `json:"size"`
	Digest string `json:"digest,omitempty"`
}

func imageListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "ls", Short: "List the stored images, and this project's builds and snapshots", Args: cobra.NoArgs,
		Example: "  sandbox-mcp image ls",
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, _ []string) error {
			images, err1 := p.Images(ctx)
			snapshots, err2 := p.Snapshots(ctx)
			if err := errors.Join(err1, err2); err != nil {
				return err
			}
			var all []listedImage
			for _, image := range images {
				kind := "image"
				if image.Project != "" {
					kind = "build"
				}
				all = append(all, listedImage{image.Name, kind, image.Size, image.Digest})
			}
			for _, snapshot := range snapshots {
				all = append(all, listedImage{snapshot.Name, "snapshot", snapshot.Size, snapshot.Digest})
			}
			return printList(all, asJSON, []string{"NAME", "KIND", "SIZE", "DIGEST"}, func(image listedImage) []string {
				return []string{image.Name, image.Kind, config.Size(image.Size).String(), fmt.Sprintf("%.19s", image.Digest)}
			})
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func imageExportCommand() *cobra.Command {
	var workspace bool
	cmd := &cobra.Command{
		Use: "export NAME FILE", Short: "Write a snapshot or an image as an archive for podman or Docker", Args: cobra.ExactArgs(2),
		Example: "  sandbox-mcp image export ready ready.tar\n  sandbox-mcp image export ready - | podman load",
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, args []string) error {
			var loadedAs string
			err := writeOutput(args[1], func(f *os.File) (err error) {
				loadedAs, err = p.ExportImage(ctx, args[0], workspace, f)
				return err
			})
			if statusLine.clear(); err == nil {
				fmt.Fprintln(os.Stderr, printable(fmt.Sprintf("Exported %s. `podman load` and `docker load` name it %s.", args[0], loadedAs)))
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&workspace, "workspace", false, "include the snapshot's /workspace")
	return cmd
}

// writeOutput replaces a file only once write has succeeded. A pipe, or "-" for stdout, is written as it is.
func writeOutput(path string, write func(*os.File) error) error {
	if path == "-" || path == "/dev/stdout" {
		if isTerminal(os.Stdout) {
			return errors.New("an archive is not for a terminal; name a file, or pipe it to a program")
		}
		return write(os.Stdout)
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		return errors.Join(write(f), f.Close())
	}
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".partial-*")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(f.Name())
	if err := errors.Join(write(f), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
