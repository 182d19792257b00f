package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"sandbox-mcp/sandbox"
	"sandbox-mcp/tools"
	"sandbox-mcp/tools/web"
)

func uiCommand(version string) *cobra.Command {
	var port uint16
	var noOpen bool
	cmd := &cobra.Command{
		Use: "ui", Short: "Watch this project's sandboxes in a browser", Args: cobra.NoArgs,
		Long: `Serve the dashboard on loopback until interrupted, and open it in a browser.
Each link works once. The one that can also approve is written only to the terminal.`,
		Example: `  sandbox-mcp ui
  sandbox-mcp ui --no-open --port 7458`,
		// It neither attends the project nor warms a pool: looking keeps nothing running.
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, _ []string) error {
			listener, _, err := listenHTTP(strconv.Itoa(int(port)))
			if err != nil {
				return err
			}
			defer listener.Close()
			server, err := web.New(web.Options{Version: version, Service: &tools.Service{Project: p, Lasting: true}})
			if err != nil {
				return err
			}
			link := func(access web.Access) string { return "http://" + listener.Addr().String() + server.Link(access) }
			printText("The dashboard for " + p.Dir + " runs until you press Ctrl-C.")
			offerLinks(link)
			if !noOpen {
				openBrowser(link(web.Caller))
			}
			return server.Serve(ctx, listener)
		}),
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "listen on this port instead of a free one")
	cmd.Flags().BoolVar(&noOpen, "no-open", false, "only print the link")
	return cmd
}

// offerLinks writes an approver's link to the controlling terminal, because
// stdout may be a model's pipe. A pipe gets a link that cannot approve.
func offerLinks(link func(web.Access) string) {
	tty, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0)
	if err != nil || !isTerminal(os.Stdout) {
		printText("This link works once, and cannot approve; only one written to a terminal can:\n  " + link(web.Caller))
	}
	if err != nil {
		return
	}
	offer := func() {
		// A terminal that has gone also sends SIGHUP.
		_, _ = fmt.Fprintf(tty, "To approve what a sandbox asks for, open this link. It works once, within %.0f minutes; Enter prints another.\n  %s\n",
			web.LinkLifetime.Minutes(), link(web.Approver))
	}
	offer()
	if isTerminal(os.Stdin) {
		signal.Ignore(syscall.SIGTTIN) // in the background, reading then fails instead of stopping the server
		go func() {
			for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
				offer()
			}
		}()
	}
}

// openBrowser must not be given an approver's link: the environment chooses the
// program, and other users can read its arguments.
func openBrowser(link string) {
	program := "open"
	if runtime.GOOS != "darwin" {
		if program = "xdg-open"; os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY")+os.Getenv("BROWSER") == "" {
			return
		}
	}
	cmd := exec.Command(program, link)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Ctrl-C must not end the browser
	go func() {
		if err := cmd.Run(); err != nil {
			fmt.Fprintf(os.Stderr, "sandbox-mcp: no browser was opened (%s: %v); use the link\n", program, err)
		}
	}()
}
