package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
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
	schema := tool.Schema()
	key, _, hasValue := strings.Cut(word, "=")
	if !hasValue {
		for _, name := range schema.PropertyOrder {
			if !slices.ContainsFunc(args, func(pair string) bool { return strings.HasPrefix(pair, name+"=") }) {
				offers = append(offers, cobra.CompletionWithDesc(name+"=", schema.Properties[name].Description))
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	var values []string
	switch property := schema.Properties[key]; {
	case property == nil:
	case key == "sandbox" || key == "source" || key == "parent":
		values, _ = completeSandboxes(cmd, nil, "")
	default:
		values = choices(property)
	}
	for _, value := range values {
		offers = append(offers, key+"="+value)
	}
	return offers, cobra.ShellCompDirectiveNoFileComp
}

// choices returns the values of an argument that takes only a few.
func choices(property *jsonschema.Schema) (values []string) {
	if property.Type == "boolean" {
		return []string{"true", "false"}
	}
	for _, value := range property.Enum {
		values = append(values, fmt.Sprint(value))
	}
	return values
}
