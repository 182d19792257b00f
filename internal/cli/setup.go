package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sandbox-mcp/internal/clients"
	"sandbox-mcp/internal/confedit"
	"sandbox-mcp/internal/config"
	"sandbox-mcp/sandbox"
)

func setupCommand() *cobra.Command {
	var name string
	var registerOnly bool
	cmd := &cobra.Command{
		Use:   "setup " + strings.Join(clients.Names(), "|"),
		Short: "Register this server with an MCP client, and get the host ready",
		Long: `Register this server with an MCP client, for all projects. The rest of the client's file stays as it is, and is
backed up first. Then check the host as doctor does, and fetch the kernel and image. It is safe to repeat.
A setting given as a flag becomes part of the client's entry.`,
		Example: "  sandbox-mcp setup claude-code\n  sandbox-mcp setup cursor --isolation vm --memory 4G",
		Args:    cobra.ExactArgs(1), ValidArgs: clients.Names(),
	}
	cmd.RunE = inProject(func(ctx context.Context, p *sandbox.Project, args []string) error {
		client, err := clients.Find(args[0])
		if err != nil {
			return err
		}
		entry, err := ownEntry(cmd.InheritedFlags(), p)
		if err != nil {
			return err
		}
		if err := register(client, name, entry); err != nil {
			return fmt.Errorf("%w\n%s's settings are unchanged; mend that and run setup again", err, client.Title)
		}
		if client.Name == clients.ClaudeDesktop {
			if err := offerDownloads(ctx, p.Config); err != nil {
				return err
			}
		}
		if !registerOnly {
			if err := getReady(ctx, p); err != nil {
				return fmt.Errorf("%w\nThe server is registered, but the host is not ready; mend that and run setup again", err)
			}
		}
		printText(fmt.Sprintf("Restart %s, and ask it to run something in the sandbox.", client.Title))
		return nil
	})
	cmd.Flags().StringVar(&name, "name", "sandbox", "the server's `name` in the client")
	cmd.Flags().BoolVar(&registerOnly, "register-only", false, "neither check the host nor fetch anything")
	return cmd
}

// ownPath is the absolute path of this program. A link that it was started by
// is kept, since a package manager moves what is behind it at each upgrade.
func ownPath() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	named, _ := exec.LookPath(os.Args[0]) // what is not found is not the same file
	named, _ = filepath.Abs(named)
	namedInfo, namedErr := os.Stat(named)
	if selfInfo, err := os.Stat(self); err == nil && namedErr == nil && os.SameFile(selfInfo, namedInfo) {
		return named, nil
	}
	return filepath.Abs(self)
}

// ownEntry starts this program with the folders and flags that it has now, from any working directory.
func ownEntry(flags *pflag.FlagSet, p *sandbox.Project) (entry clients.Entry, err error) {
	entry.Env = map[string]string{}
	if home := p.Config.Paths.Home(); home != "" {
		entry.Env[config.HomeVariable] = home
	}
	if os.Getenv(config.CacheVariable) != "" {
		entry.Env[config.CacheVariable] = p.Config.Paths.Cache
	}
	absolute := map[string]string{"config": p.Config.Paths.File, "project": p.Dir, "kernel": p.Config.Kernel}
	for name, value := range config.GivenFlags(flags) {
		if path, ok := absolute[name]; ok {
			value = path
		}
		entry.Args = append(entry.Args, "--"+name+"="+value)
	}
	entry.Command, err = ownPath()
	return entry, err
}

func register(client clients.Client, name string, entry clients.Entry) error {
	file, err := client.Open()
	if err != nil {
		return err
	}
	if err := client.Register(file, name, entry); err != nil {
		return err
	}
	if !file.Changed() {
		printText(fmt.Sprintf("%s already runs %s as %q.", client.Title, entry.Command, name))
		return nil
	}
	return save(file, fmt.Sprintf("Registered %s as %q in %s.", entry.Command, name, file.Path))
}

// save writes a person's file, and says what was done and where the backup is.
func save(file *confedit.File, done string) error {
	backup, err := file.Save()
	if err != nil {
		return err
	}
	if backup != "" {
		done += fmt.Sprintf(" The old file is %s.", filepath.Base(backup))
	}
	printText(done)
	return nil
}

// offerDownloads is for a client with no project folder, whose user's files are mostly there.
func offerDownloads(ctx context.Context, settings *config.Config) error {
	const downloads = "~/Downloads"
	file, err := confedit.Open(settings.Paths.File, confedit.TOML)
	if err != nil {
		return err
	}
	roots, err := confedit.Get[[]string](file, "host", "roots")
	if roots == nil {
		roots = new([]string)
	}
	if err != nil || slices.Contains(*roots, downloads) {
		return err
	}
	printText("Claude Desktop has no project folder, so its sandboxes exchange files with ~/sandbox-mcp alone.")
	if !isTerminal(os.Stdin) {
		printText(fmt.Sprintf("To add Downloads, run this in a terminal, or put %q in roots under [host] in %s.", downloads, settings.Paths.File))
		return nil
	}
	if yes, err := confirm(ctx, os.Stdin, os.Stdout, "Let sandboxes, of any client, also copy files from and to "+downloads+"?"); !yes {
		return err
	}
	if err := confedit.Set(file, append([]string{downloads}, *roots...), "host", "roots"); err != nil {
		return err
	}
	return save(file, fmt.Sprintf("Added %s to host.roots in %s.", downloads, file.Path))
}

func getReady(ctx context.Context, p *sandbox.Project) error {
	if err := runDoctor(ctx, p, false); err != nil && !errors.Is(err, errNoIsolation) {
		return err
	}
	image, err := p.Fetch(ctx)
	if err == nil {
		printText(fmt.Sprintf("The image %s is ready.", image))
	}
	return err
}
