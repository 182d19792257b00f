package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/secret"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/state"
)

func secretCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "secret", Short: "Manage the secrets that this project's sandboxes get as variables",
		Example: "  sandbox-mcp secret set NPM_TOKEN --host packages.corp.test\n  sandbox-mcp secret ls",
	}
	cmd.AddCommand(setSecretCommand(), listSecretsCommand(), &cobra.Command{
		Use: "rm NAME", Short: "Remove a secret; its value is no longer masked", Args: cobra.ExactArgs(1),
		Example: "  sandbox-mcp secret rm GITHUB_TOKEN",
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, args []string) error {
			if err := p.Secrets().Remove(ctx, args[0]); err != nil {
				return err
			}
			printText(fmt.Sprintf("Removed %s.", args[0]))
			return p.Audit().Append(audit.Event{Kind: audit.Secret, Subject: args[0], Detail: "removed"})
		}),
	})
	return cmd
}

// listedSecret is a secret without its value.
type listedSecret struct {
	Name   string   `json:"name"`
	Hosts  []string `json:"hosts,omitempty"`
	Header string   `json:"header,omitempty"`
}

func listSecretsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "ls", Short: "List the secrets, without their values", Args: cobra.NoArgs,
		Example: "  sandbox-mcp secret ls --json",
		RunE: inProject(func(_ context.Context, p *sandbox.Project, _ []string) error {
			secrets, err := p.Secrets().Current()
			if err != nil {
				return err
			}
			var listed []listedSecret
			for _, s := range secrets.List() {
				listed = append(listed, listedSecret{s.Name, s.Hosts, s.Header})
			}
			return printList(listed, asJSON, []string{"NAME", "HOSTS", "HEADER"}, func(s listedSecret) []string {
				return []string{s.Name, strings.Join(s.Hosts, ","), s.Header}
			})
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func setSecretCommand() *cobra.Command {
	var s secret.Secret
	cmd := &cobra.Command{
		Use: "set NAME [--host HOST]... [--header NAME]", Short: "Store a secret, read from stdin",
		Long: `Store a secret, read from stdin. Sandboxes get it as the variable NAME, and it is masked in every result.
With --host the value never enters a sandbox: the variable holds a placeholder, and the value takes its place
in one header of HTTPS requests to those hosts.`,
		Example: `  sandbox-mcp secret set DATABASE_PASSWORD
  gh auth token | sandbox-mcp secret set GITHUB_TOKEN --host github.com --host api.github.com
  sandbox-mcp secret set API_KEY --host '*.example.com' --header X-Api-Key <key.txt`,
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, args []string) (err error) {
			if len(args) != 1 {
				return errors.New("give the secret's name alone; its value comes from stdin, which keeps it out of argument lists and the shell's history")
			}
			s.Name = args[0]
			if err := secret.CheckName(s.Name); err != nil {
				return err
			}
			if s.Value, err = readSecret(ctx, s.Name); err != nil {
				return fmt.Errorf("read the value of %s: %w", s.Name, err)
			}
			return setSecret(ctx, p, s)
		}),
	}
	cmd.Flags().StringSliceVar(&s.Hosts, "host", nil, "bind the secret to this `host`, or to *.example.com")
	cmd.Flags().StringVar(&s.Header, "header", "", "`name` of the header that carries a bound secret (default Authorization)")
	return cmd
}

func setSecret(ctx context.Context, p *sandbox.Project, s secret.Secret) error {
	if err := p.Secrets().Set(ctx, s); err != nil {
		return err
	}
	event := audit.Event{Kind: audit.Secret, Subject: s.Name, Detail: "set"}
	printText(fmt.Sprintf("Stored %s for %s.", s.Name, p.Dir))
	if len(s.Hosts) > 0 {
		event.Detail += " for " + strings.Join(s.Hosts, ", ")
		printText("Sandboxes get a placeholder. A bound host must also be allowed; if network.allow does not cover it, run:")
		for _, host := range s.Hosts {
			printText("  " + p.AllowCommand(state.HostApproval, host))
		}
	}
	return p.Audit().Append(event)
}

// readSecret reads stdin, less what editors and echo put around a value.
func readSecret(ctx context.Context, name string) (string, error) {
	read := func() ([]byte, error) { return io.ReadAll(io.LimitReader(os.Stdin, 2*secret.MaxSize)) }
	if isTerminal(os.Stdin) {
		// Raw, because a terminal's own editing cuts a line short at 1024 bytes on macOS.
		restore, err := makeRaw()
		if err != nil {
			return "", err
		}
		defer fmt.Fprintln(os.Stderr)
		defer restore()
		fmt.Fprintf(os.Stderr, "Value of %s (not shown): ", name)
		read = func() ([]byte, error) { return readTyped(os.Stdin) }
	}
	value, err := interruptible(ctx, read)
	value = bytes.TrimPrefix(value, []byte("\ufeff"))
	if line, ok := bytes.CutSuffix(value, []byte("\n")); ok {
		value = bytes.TrimSuffix(line, []byte("\r"))
	}
	return string(value), err
}

// readTyped reads one line from a terminal in raw mode.
func readTyped(terminal io.Reader) (line []byte, _ error) {
	const interrupt, endOfFile, eraseLine, erase = 'C' - '@', 'D' - '@', 'U' - '@', 0x7f
	keys := make([]byte, secret.MaxSize)
	for {
		n, err := terminal.Read(keys)
		if err != nil {
			return nil, err
		}
		for i, key := range keys[:n] {
			switch key {
			case '\r', '\n', endOfFile:
				if len(bytes.TrimSpace(keys[i+1:n])) > 0 {
					return nil, errors.New("it has several lines; redirect stdin from a file instead of pasting")
				}
				return line, nil
			case interrupt:
				return nil, errors.New("interrupted")
			case eraseLine:
				line = nil
			case erase, '\b':
				_, size := utf8.DecodeLastRune(line)
				line = line[:len(line)-size]
			default:
				line = append(line, key)
			}
		}
	}
}
