package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"sandbox-mcp/sandbox"
	"sandbox-mcp/tools"
)

func callCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "call TOOL [KEY=VALUE...]",
		Short: "Call any tool, as a model would",
		Example: `  sandbox-mcp call bg name=web 'command=python3 -m http.server 8000'
  sandbox-mcp call expose port=8000 --json`,
		Args: cobra.MinimumNArgs(1),
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
			for _, tool := range tools.All() {
				if len(args) == 0 {
					names = append(names, tool.Name)
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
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
	return cmd
}

func callTool(ctx context.Context, p *sandbox.Project, name string, pairs []string) (res tools.Result, err error) {
	enabled, err := tools.Enabled(p.Config)
	if err != nil {
		return res, err
	}
	tool, err := tools.Find(enabled, name)
	if err != nil {
		return res, err
	}
	arguments := map[string]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return res, fmt.Errorf("write each argument as KEY=VALUE, not %q", pair)
		}
		arguments[key] = value
	}
	encoded, _ := json.Marshal(arguments) // plain data
	if res = (&tools.Service{Project: p}).Call(ctx, tool, encoded, statusLine.show); res.IsError {
		return res, errors.New(res.Text)
	}
	return res, nil
}
