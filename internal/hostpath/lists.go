package hostpath

import (
	"runtime"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// The built-in denied list. Names are folded, and count in any folder.
var (
	deniedNames  = []string{".ssh", ".aws", ".gnupg", ".netrc", ".git-credentials"}
	deniedPaths  = []string{"/proc", "/sys", "/etc/shadow", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private", "/Library/Keychains"}
	deniedInHome = []string{
		".ssh", ".aws", ".gnupg", ".netrc", ".git-credentials", ".azure", ".kube", ".docker", ".npmrc", ".pypirc", ".pgpass",
		".vault-token", ".password-store", ".cargo/credentials.toml", ".claude/.credentials.json", ".codex/auth.json",
		".config/gcloud", ".config/gh", ".config/git/credentials", ".local/share/keyrings", ".local/share/kwalletd",
		".mozilla", ".config/google-chrome", ".config/chromium", "Library/Keychains", "Library/Cookies",
		"Library/Application Support/Google/Chrome", "Library/Application Support/Firefox",
	}
)

// programNames, in any folder, are run or obeyed by a program of the host without anyone asking for it.
var programNames = []string{
	// Version control and its hooks.
	".git", ".gitconfig", ".hg", ".svn", ".jj", ".githooks", ".husky", ".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml",
	// Editors.
	".vscode", ".idea", ".zed", ".devcontainer", ".devcontainer.json", ".vimrc", ".exrc", ".nvimrc", ".nvim.lua", ".dir-locals.el",
	// Agents and MCP.
	".mcp.json", "mcp.json", ".claude", ".claude.json", "claude_desktop_config.json", ".cursor", ".codex", ".gemini", ".windsurf",
	".continue", ".roo", ".kiro", ".opencode", "opencode.json", ".aider.conf.yml",
	// Shells.
	".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".zshrc", ".zshenv", ".zprofile",
	".zlogin", ".zlogout", ".cshrc", ".tcshrc", ".kshrc", "config.fish", ".envrc", ".mise.toml", "mise.toml", ".ripgreprc",
}

// programsInHome adds to every name in the home directory that starts with a dot.
var programsInHome = []string{
	"bin", "Library", ".local/bin", ".config/autostart", ".config/systemd", ".config/environment.d",
	".config/git", ".config/fish", ".config/nvim", ".config/Code",
}

func isProgramName(folded string) bool {
	return slices.Contains(programNames, folded) || strings.HasSuffix(folded, ".code-workspace")
}

// isHead finds the one file without which a folder is no bare repository.
func isHead(name string) bool {
	return name == "HEAD" || runtime.GOOS == "darwin" && fold(name) == "head"
}

// fold gives one spelling to all the paths that some disk takes for the same:
// in any case, in any normal form, and with the characters that HFS+ ignores.
func fold(path string) string {
	if strings.ContainsFunc(path, func(r rune) bool { return r >= utf8.RuneSelf }) {
		names := strings.Split(path, "/")
		for i, name := range names {
			names[i] = strings.Map(func(r rune) rune {
				if unicode.Is(unicode.Cf, r) || r == '/' { // some signs decompose into a slash
					return -1
				}
				return r
			}, strings.ReplaceAll(strings.ToLower(norm.NFKD.String(name)), "ß", "ss"))
		}
		path = strings.Join(names, "/")
	}
	return strings.ToLower(path)
}
