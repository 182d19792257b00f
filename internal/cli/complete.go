package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sandbox-mcp/sandbox"
	"sandbox-mcp/tools"
	"sandbox-mcp/tools/toolsets"
)

// firstArgument completes a command's first argument, and nothing after it.
func firstArgument(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, word string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, word)
	}
}

func completeSandboxes(cmd *cobra.Command, _ []string, _ string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	// A fault leaves nothing to offer, and the command itself will report it.
	_ = inProject(func(ctx context.Context, p *sandbox.Project, _ []string) error {
		boxes, err := p.List(ctx)
		for _, box := range boxes {
			names = append(names, cobra.CompletionWithDesc(box.Name, string(box.State)))
		}
		return err
	})(cmd, nil)
	return names, cobra.ShellCompDirectiveNoFileComp
}

// completeCall offers a tool, then the arguments that it still lacks, and after = their values.
func completeCall(cmd *cobra.Command, args []string, word string) (offers []cobra.Completion, _ cobra.ShellCompDirective) {
	if len(args) == 0 {
		for _, tool := range toolsets.All() {
			offers = append(offers, cobra.CompletionWithDesc(tool.Name, tool.Description))
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
	tool, err := tools.Find(toolsets.All(), args[0])
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	key, _, hasValue := strings.Cut(word, "=")
	for _, p := range tool.Parameters() {
		given := slices.ContainsFunc(args, func(pair string) bool { return strings.HasPrefix(pair, p.Name+"=") })
		switch {
		case p.Member:
		case hasValue && p.Name == key:
			offers = completeValue(cmd, p)
		case !hasValue && !given:
			offers = append(offers, cobra.CompletionWithDesc(p.Name+"=", p.Description))
		}
	}
	if hasValue {
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
	return offers, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

func completeValue(cmd *cobra.Command, p tools.Parameter) (offers []cobra.Completion) {
	values := p.Choices()
	if p.Name == "sandbox" || p.Name == "source" || p.Name == "parent" {
		values, _ = completeSandboxes(cmd, nil, "")
	}
	for _, value := range values {
		offers = append(offers, p.Name+"="+value)
	}
	return offers
}
