package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"sandbox-mcp/sandbox"
	"sandbox-mcp/tools"
	"sandbox-mcp/tools/web"
)

const defaultAddress = "127.0.0.1:7457"

func serveCommand(version string) *cobra.Command {
	var (
		address string
		hosts   []string
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use: "serve [--http [ADDR]]", Short: "Serve MCP and a REST API over HTTP",
		Long: `With --http, serve this project's tools as MCP (/mcp) and as a REST API (/openapi.json), with events and metrics.
ADDR is HOST:PORT, or a port alone, which is on loopback. Without --http, serve MCP on stdio.

Every request needs the token: ` + web.TokenVariable + ` if that is set, else a random one kept in the state folder.`,
		Example: `  sandbox-mcp serve --http
  curl -H "Authorization: Bearer $(cat ~/.local/state/sandbox-mcp/http-token)" \
    -d '{"command": "uname -a"}' http://` + defaultAddress + `/v1/tools/exec`,
		Args: cobra.MaximumNArgs(1),
	}
	overHTTP := inProject(func(ctx context.Context, p *sandbox.Project, _ []string) error {
		return serveHTTP(ctx, p, address, web.Options{Version: version, Hosts: hosts}, asJSON)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch wanted := cmd.Flags().Changed("http"); {
		case !wanted && (len(args) > 0 || len(hosts) > 0 || asJSON):
			return errors.New("that is for HTTP; write `serve --http ADDR`")
		case !wanted:
			return serve(cmd, version)
		case len(args) > 0 && address != defaultAddress:
			return errors.New("give one address")
		case len(args) > 0: // a flag whose value is optional leaves the next word alone
			address = args[0]
		}
		return overHTTP(cmd, nil)
	}
	cmd.Flags().StringVar(&address, "http", "", "listen at this `ADDR`")
	cmd.Flags().Lookup("http").NoOptDefVal = defaultAddress
	cmd.Flags().StringSliceVar(&hosts, "allow-host", nil, "also answer to this `NAME`, as behind a proxy")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the URL and the token's file as JSON")
	return cmd
}

func serveHTTP(ctx context.Context, p *sandbox.Project, address string, options web.Options, asJSON bool) error {
	listener, host, err := listenHTTP(address)
	if err != nil {
		return err
	}
	defer listener.Close()
	started := httpStart{URL: "http://" + listener.Addr().String(), Project: p.Dir}
	if options.Token, started.TokenFile, err = web.LoadToken(ctx, p.Config.Paths.State); err != nil {
		return err
	}
	options.Hosts, options.Service = append(options.Hosts, host), &tools.Service{Project: p, Lasting: true}
	server, err := web.New(options)
	if err != nil {
		return err
	}
	presence, err := p.Attend(ctx)
	if err != nil {
		return err
	}
	defer presence.Close()
	p.Warm()
	debug.SetGCPercent(400) // as on stdio
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		fmt.Fprintln(os.Stderr, "sandbox-mcp: other machines can reach this address, and HTTP does not hide the token; prefer an SSH tunnel or a TLS proxy")
	}
	if !asJSON {
		printText(started.String())
	} else if err := printJSON(started); err != nil {
		return err
	}
	return server.Serve(ctx, listener)
}

// httpStart is what a server says once it listens. The token itself stays out of logs.
type httpStart struct {
	URL       string `json:"url"`
	TokenFile string `json:"token_file,omitempty"`
	Project   string `json:"project"`
}

func (s httpStart) String() string {
	token := "in " + s.TokenFile
	if s.TokenFile == "" {
		token = "from " + web.TokenVariable
	}
	return fmt.Sprintf("Listening on %[1]s\n  Project  %[2]s\n  MCP      %[1]s/mcp\n  REST     %[1]s/openapi.json\n"+
		"  Token    %[3]s; send it as `Authorization: Bearer TOKEN`", s.URL, s.Project, token)
}

// listenHTTP listens on loopback unless address names another host, which it also returns.
func listenHTTP(address string) (_ net.Listener, host string, _ error) {
	given := address
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil || port == "" || strings.Trim(port, "0123456789") != "" {
		return nil, "", fmt.Errorf("%.80q is not an address to listen at; write a port, or HOST:PORT as in %s", given, defaultAddress)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if errors.Is(err, syscall.EADDRINUSE) {
		err = fmt.Errorf("%w; choose another port, or 0 for a free one", err)
	}
	return listener, host, err
}
