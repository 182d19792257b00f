package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"sandbox-mcp/sandbox"
	"sandbox-mcp/tools"
	"sandbox-mcp/tools/toolsets"
)

func callCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "call TOOL [KEY=VALUE...]",
		Short: "Call any tool, as a model would",
		Example: `  sandbox-mcp call bg name=web 'command=python3 -m http.server 8000'
  sandbox-mcp call expose port=8000 --json
  sandbox-mcp call install 'packages=["jq", "ripgrep"]'
  sandbox-mcp call logs --help`,
		Args: cobra.MinimumNArgs(1), ValidArgsFunction: completeCall,
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, args []string) error {
			res, err := callTool(ctx, p, args[0], args[1:])
			switch {
			case err != nil:
				return err
			case !asJSON:
				printText(res.Text)
				return nil
			case res.Structured == nil:
				return printJSON(map[string]string{"text": res.Text})
			default:
				printText(string(res.Structured))
				return nil
			}
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the structured result")
	cmd.SetHelpFunc(helpWithCall)
	return cmd
}

// helpWithCall describes the tool that is named, or else the command and every tool.
func helpWithCall(cmd *cobra.Command, args []string) {
	if tool, err := tools.Find(toolsets.All(), cmd.Flags().Arg(0)); err == nil {
		helpWithTool(tool)
		return
	}
	cmd.Root().HelpFunc()(cmd, args)
	var rows [][]string
	for _, tool := range toolsets.All() {
		summary, _, _ := strings.Cut(tool.Description, ". ")
		rows = append(rows, []string{"  " + tool.Name, strings.TrimSuffix(summary, ".")})
	}
	fmt.Println("\nTools:")
	printTable(rows...)
}

func helpWithTool(tool tools.Tool) {
	usage := "sandbox-mcp call " + tool.Name
	var rows [][]string
	for _, p := range tool.Parameters() {
		about := p.Description
		switch {
		case p.Required && p.Member:
			about += " (required)"
		case p.Required:
			usage += " " + p.Name + "=" + strings.ToUpper(p.Name)
		case p.Default != nil:
			about += fmt.Sprintf(" (default %s)", p.Default)
		}
		rows = append(rows, []string{"  " + p.Name, cmp.Or(strings.Join(p.Choices(), "|"), p.Type), strings.TrimSpace(about)})
	}
	fmt.Printf("%s\n\nUsage:\n  %s [KEY=VALUE...] [--json]\n", tool.Description, usage)
	if len(rows) > 0 {
		fmt.Println("\nArguments (an array or object is JSON):")
		printTable(rows...)
	}
}

func callTool(ctx context.Context, p *sandbox.Project, name string, pairs []string) (res tools.Result, err error) {
	tool, err := toolsets.Find(p.Config, name)
	if err != nil {
		return res, err
	}
	arguments := map[string]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return res, fmt.Errorf("write each argument as KEY=VALUE, not %q", pair)
		}
		if _, twice := arguments[key]; twice {
			return res, fmt.Errorf(`%s is given twice; write a list as JSON, such as '%[1]s=["a", "b"]'`, key)
		}
		if !utf8.ValidString(value) {
			return res, fmt.Errorf("the value of %s is not UTF-8; send other bytes to the stdin of `sandbox-mcp exec`", key)
		}
		arguments[key] = value
	}
	encoded, _ := json.Marshal(arguments) // plain data
	if res = (&tools.Service{Project: p}).Call(ctx, tool, encoded, statusLine.show); res.IsError {
		return res, errors.New(res.Text)
	}
	return res, nil
}
