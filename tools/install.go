package tools

import (
	"context"
	_ "embed" // for the script
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/shell"
)

//go:embed install.sh
var installScript string

type installInput struct {
	Packages []string `arg:"packages"`
	Manager  string   `arg:"manager" default:"" enum:"apt,apk,dnf,pip,npm" about:"The system's own by default"`
	Target
}

// packageName takes names with versions, extras and scopes, and nothing that begins as an option or a path does.
var packageName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9@_][\w@/.+:=<>!~^*,\[\]#%-]*$`) })

func installTool(ctx context.Context, s *Service, in installInput) (ExecReply, error) {
	if len(in.Packages) == 0 {
		return ExecReply{}, errors.New("`packages` is empty; name at least one")
	}
	words := []string{"set --", shell.Quote(in.Manager)}
	for _, name := range in.Packages {
		// apt reads a last "-" as an order to remove.
		if !packageName().MatchString(name) || strings.HasSuffix(name, "-") {
			return ExecReply{}, fmt.Errorf("%.80q is not a package name; for options, run the manager with `exec`", name)
		}
		words = append(words, shell.Quote(name))
	}
	command, err := s.installCommand(ctx, in, strings.Join(words, " ")+"\n"+installScript)
	if err != nil {
		return ExecReply{}, err
	}
	out, err := s.exec(ctx, in.Sandbox, keeper.ExecRequest{
		Kind: audit.Install, Label: strings.Join(strings.Fields("install "+in.Manager+" "+strings.Join(in.Packages, " ")), " "),
		ExecRequest: wire.ExecRequest{Command: command},
	})
	if err == nil && out.ExitCode != nil && *out.ExitCode != 0 {
		adviseInstall(ctx, in, out.Stdout+out.Stderr)
	}
	return out, err
}

var unknownPackage = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`Unable to locate package|has no installation candidate|no such package|No match for argument|No matching distribution|E404`)
})

func adviseInstall(ctx context.Context, in installInput, output string) {
	switch {
	case strings.Contains(output, "pip is not in this sandbox"):
		notes.Addf(ctx, "First `install` python3-pip (py3-pip on Alpine).")
	case strings.Contains(output, "npm is not in this sandbox"):
		notes.Addf(ctx, "First `install` npm.")
	case strings.Contains(output, "is not in this sandbox"):
		notes.Addf(ctx, "Choose another `manager`, or `create` a sandbox from an image that has one.")
	case !unknownPackage().MatchString(output):
	case in.Manager == "pip" || in.Manager == "npm":
		notes.Addf(ctx, "%s does not know that package. Check its name; for a system program, leave `manager` out.", in.Manager)
	default:
		notes.Addf(ctx, `The system's manager does not know that package. A Python library such as pandas is pip's: pass manager="pip". For a Node one pass manager="npm".`)
	}
}
