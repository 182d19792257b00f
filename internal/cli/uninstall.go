package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"sandbox-mcp/internal/clients"
	"sandbox-mcp/internal/confedit"
	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/sandbox"
)

func uninstallCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use: "uninstall", Short: "Remove every sandbox, all stored data and the clients' entries", Args: cobra.NoArgs,
		Long: `List the work in sandboxes that has not been applied to the host, and all that will be removed. Then ask,
and remove it. Project folders and the backups of clients' files are never touched.`,
		Example: "  sandbox-mcp uninstall",
	}
	cmd.RunE = inProject(func(ctx context.Context, p *sandbox.Project, _ []string) error {
		if err := printSandboxesAtStake(ctx, p.Manager); err != nil {
			return err
		}
		plan, err := planUninstall(p.Manager, cmd.Flags().Changed("config"))
		if err != nil {
			return err
		}
		if plan.print(); len(plan.removals) == 0 {
			return nil
		}
		if p.Attended() {
			printText("A client is running the server. Quit it first, or its next call makes the state folder again.")
		}
		if !yes {
			if yes, err = confirm(ctx, os.Stdin, os.Stdout, "Remove all this, for good?"); !yes {
				return errors.Join(err, errors.New("nothing was removed"))
			}
		}
		for _, r := range plan.removals {
			if err := r.remove(ctx); err != nil {
				return fmt.Errorf("remove %s: %w; mend that and run uninstall again", r.what, err)
			}
		}
		for _, dir := range []string{p.Config.Paths.Home(), os.ExpandEnv("$HOME/.config/sandbox-mcp"), os.ExpandEnv("$HOME/sandbox-mcp")} {
			_ = syscall.Rmdir(dir) // only if it is empty
		}
		printText("Removed.")
		return nil
	})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

// uninstallPlan is what goes, in order, and what stays with the reason.
type uninstallPlan struct {
	removals []removal
	kept     []string
}

type removal struct {
	what   string
	remove func(context.Context) error
}

func planUninstall(m *sandbox.Manager, namedSettings bool) (*uninstallPlan, error) {
	program, err := ownPath()
	if err != nil {
		return nil, err
	}
	plan, paths := &uninstallPlan{}, m.Config.Paths
	for _, client := range clients.All() {
		plan.addEntries(client, program, paths.Home())
	}
	if hostfs.Exists(paths.State) {
		plan.removals = append(plan.removals, removal{paths.State + " (sandboxes, images, snapshots, secrets, audit logs, what undo restores)", m.Erase})
	}
	// A path that a person chose may hold, or be, more than ours.
	plan.addPath(paths.Cache, "downloads", os.Getenv(config.CacheVariable) == "", config.CacheVariable+" names it")
	plan.addPath(paths.File, "settings", !namedSettings, "--config names it")
	installed := []string{os.ExpandEnv("$HOME/.local/bin"), os.ExpandEnv("$HOME/go/bin")}
	if paths.Home() != "" {
		plan.addPath(program, "this program", false, "it also serves other values of "+config.HomeVariable)
	} else {
		plan.addPath(program, "this program", slices.Contains(installed, filepath.Dir(program)), "it is not where `make install` or `go install` puts it")
	}
	return plan, nil
}

// addEntries takes only the entries that use the same state folder as this run.
func (u *uninstallPlan) addEntries(client clients.Client, program, home string) {
	// The file is read again after the question, since a running client may write it meanwhile.
	unregister := func() (*confedit.File, []string, error) {
		file, err := client.Open()
		if err != nil {
			return nil, nil, err
		}
		names, err := client.Unregister(file, program, func(e clients.Entry) bool { return e.Env[config.HomeVariable] == home })
		return file, names, err
	}
	file, names, err := unregister()
	if err != nil {
		u.kept = append(u.kept, fmt.Sprintf("any entry in %s's settings: %v", client.Title, err))
	} else if len(names) > 0 {
		u.removals = append(u.removals, removal{fmt.Sprintf("the server %s in %s", strings.Join(names, " and "), file.Path), func(context.Context) error {
			file, _, err := unregister()
			if err != nil {
				return err
			}
			return save(file, "Removed the server from "+file.Path+".")
		}})
	}
}

func (u *uninstallPlan) addPath(path, what string, ours bool, whyNot string) {
	switch what = fmt.Sprintf("%s (%s)", path, what); {
	case !hostfs.Exists(path):
	case ours:
		u.removals = append(u.removals, removal{what, func(context.Context) error { return hostfs.RemoveAll(path) }})
	default:
		u.kept = append(u.kept, what+": "+whyNot)
	}
}

func (u *uninstallPlan) print() {
	if len(u.removals) == 0 {
		printText("There is nothing to remove.")
	} else {
		printText("To remove:")
	}
	for _, r := range u.removals {
		printText("  " + oneLine(r.what))
	}
	if len(u.kept) > 0 {
		printText("Left for you to remove:")
	}
	for _, line := range u.kept {
		printText("  " + oneLine(line))
	}
}

func printSandboxesAtStake(ctx context.Context, m *sandbox.Manager) error {
	boxes, err := m.ListAll(ctx)
	if len(boxes) > 0 {
		printText("These sandboxes go, with all the files in them:")
	}
	for _, box := range boxes {
		printText(oneLine(fmt.Sprintf("  %s of %s%s", box.Name, box.Project, describeUnapplied(ctx, m.Project(box.Project), box))))
	}
	return errors.Join(err, context.Cause(ctx))
}

// describeUnapplied leaves a stopped sandbox stopped, though it may have to start it to look.
func describeUnapplied(ctx context.Context, p *sandbox.Project, box sandbox.Summary) string {
	if box.State == sandbox.Workspace {
		return ": a kept workspace, which may hold changes that were never applied"
	}
	if box.State == sandbox.Stopped {
		defer p.Stop(ctx, box.Name) //nolint:errcheck // it would stop when idle
	}
	changes, err := p.Unapplied(ctx, box.Name)
	switch {
	case err != nil:
		return fmt.Sprintf(": its changes could not be listed: %v", err)
	case changes.Count == 0:
		return ""
	default:
		return ": NOT APPLIED to the host: " + changes.Names()
	}
}
