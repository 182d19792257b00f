package tools

import (
	"context"
	"fmt"
	"strings"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/shell"
)

type gitCloneInput struct {
	Repo    string `arg:"repo" about:"Its URL"`
	Branch  string `arg:"branch" default:""`
	Token   string `arg:"token" default:"" about:"For a private repository; it never enters the sandbox"`
	Path    string `arg:"path" default:"/workspace" about:"If it is not empty, the clone goes in a folder inside it"`
	Shallow bool   `arg:"shallow" default:"true"`
	Target
}

type gitCloneOutput struct {
	Path    string `json:"path"`
	Commit  string `json:"commit"` // empty for a repository with none
	Shallow bool   `json:"shallow"`
}

func (o gitCloneOutput) Text() string {
	return fmt.Sprintf("Cloned to %s, at commit %s.", o.Path, o.Commit)
}

// cloneScript takes the folder and then git's options, and on stdin what
// keeper.GitClone supplies. Only the repository's own URL reaches .git/config.
const cloneScript = `
dir=$1; shift; read -r gateway; read -r url
if [ -n "$(ls -A "$dir" 2>/dev/null)" ]; then name=${url%/}; name=${name##*/}; dir=${dir%/}/${name%.git}; fi
git -c "url.$gateway.insteadOf=$url" clone --quiet "$@" -- "$url" "$dir" >&2 && cd "$dir" || exit
printf '%s\n%s\n%s' "$(git rev-parse --quiet --verify HEAD)" "$(git rev-parse --is-shallow-repository)" "$PWD"
`

func gitCloneTool(ctx context.Context, s *Service, in gitCloneInput) (out gitCloneOutput, err error) {
	words := []string{"set --", shellPath(in.Path)}
	if in.Branch != "" {
		words = append(words, shell.Quote("--branch="+in.Branch))
	}
	if in.Shallow {
		words = append(words, "--depth=1")
	}
	script := "(" + strings.Join(words, " ") + cloneScript + ")"
	res, err := keeper.GitClone.Call(ctx, s.Sandbox(in.Sandbox, sandbox.Always), keeper.GitCloneRequest{
		Repo: in.Repo, Token: in.Token, Exec: wire.ExecRequest{Command: wire.Command{Script: script, Workdir: wire.Workspace}, MaxOutput: s.Config.MaxOutput},
	})
	if err != nil {
		return out, fmt.Errorf("clone: %w", err)
	}
	facts := strings.SplitN(s.show(ctx, res.Stdout), "\n", 3)
	if res.ExitCode != 0 || len(facts) != 3 {
		said := strings.TrimSpace(s.show(ctx, res.Stderr))
		if advise(ctx, res.ExitCode, said); strings.Contains(said, "Username") || strings.Contains(said, "Authentication failed") {
			notes.Addf(ctx, "The repository is private or does not exist. Check the URL, or pass a `token` that may read it.")
		}
		return out, fmt.Errorf("git could not clone the repository: %s", said)
	}
	if out = (gitCloneOutput{Commit: facts[0], Shallow: facts[1] == "true", Path: facts[2]}); out.Shallow {
		notes.Addf(ctx, "The clone is shallow: it has only the newest commit. For the history, clone with shallow=false.")
	}
	return out, nil
}
