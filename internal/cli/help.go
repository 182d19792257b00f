package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// helpGroups orders the commands in help.
var helpGroups = []struct{ title, commands string }{
	{"Getting started:", "setup doctor config"},
	{"Working in sandboxes:", "exec shell call ls stop"},
	{"Watching and approving:", "ui audit allow secret undo"},
	{"Storage:", "image prune uninstall"},
}

// addHelp completes a root that has all its commands.
func addHelp(root *cobra.Command) {
	for _, group := range helpGroups {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range root.Commands() {
			if slices.Contains(strings.Fields(group.commands), cmd.Name()) {
				cmd.GroupID = group.title
			}
		}
	}
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Short = "Print a completion script for a shell"
		completion.Example = "  source <(sandbox-mcp completion bash)\n  sandbox-mcp completion fish >~/.config/fish/completions/sandbox-mcp.fish"
	}
	root.SetUsageFunc(printUsage)
	root.SetFlagErrorFunc(withUsage)
	explainArguments(root)
}

// printUsage leaves the settings' flags, which every command takes, to the root's help.
func printUsage(cmd *cobra.Command) error {
	var text strings.Builder
	section := func(title, body string) {
		if body != "" {
			fmt.Fprintf(&text, "%s\n%s\n\n", title, strings.TrimRight(body, "\n"))
		}
	}
	section("Usage:", "  "+usageLine(cmd))
	section("Examples:", cmd.Example)
	for _, group := range cmd.Groups() {
		section(group.Title, listCommands(cmd, group.ID))
	}
	if len(cmd.Groups()) > 0 {
		section("Others:", listCommands(cmd, ""))
	} else {
		section("Commands:", listCommands(cmd, ""))
	}
	section("Flags:", cmd.LocalFlags().FlagUsages())
	if cmd.HasParent() {
		text.WriteString("`sandbox-mcp --help` lists the flags that every command takes, such as --project.\n")
	} else {
		text.WriteString("`sandbox-mcp COMMAND --help` has more on each command.\n")
	}
	_, err := fmt.Fprint(cmd.OutOrStderr(), text.String())
	return err
}

func usageLine(cmd *cobra.Command) string {
	switch {
	case !cmd.HasParent():
		return cmd.Use + " [COMMAND]"
	case cmd.HasSubCommands():
		return cmd.CommandPath() + " COMMAND"
	default:
		return cmd.Parent().CommandPath() + " " + cmd.Use
	}
}

func listCommands(parent *cobra.Command, group string) string {
	var list strings.Builder
	for _, cmd := range parent.Commands() {
		if cmd.GroupID == group && cmd.IsAvailableCommand() {
			fmt.Fprintf(&list, "  %-11s %s\n", cmd.Name(), cmd.Short)
		}
	}
	return list.String()
}

func withUsage(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nUsage: %s\n`%s --help` has examples", err, usageLine(cmd), cmd.CommandPath())
}

// explainArguments makes wrong arguments, to cmd or any command below it, an error that shows the right ones.
func explainArguments(cmd *cobra.Command) {
	check := cmd.Args
	if cmd.HasSubCommands() {
		check = knownCommand
		if !cmd.Runnable() { // cobra would skip the check
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
	if check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			if err := check(cmd, args); err != nil {
				return withUsage(cmd, err)
			}
			return nil
		}
	}
	for _, below := range cmd.Commands() {
		explainArguments(below)
	}
}

func knownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("there is no command %q; did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return fmt.Errorf("there is no command %q", args[0])
}

// greetPerson explains the silence to someone who has started the server by hand.
func greetPerson() {
	if isTerminal(os.Stdin) {
		fmt.Fprintln(os.Stderr, "This is the MCP server, waiting for a client on stdin; Ctrl-C ends it.\n"+
			"`sandbox-mcp setup CLIENT` registers it with a client, and `sandbox-mcp --help` lists the commands.")
	}
}
