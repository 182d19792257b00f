// Package cli is the command line. With no command it serves MCP on stdio.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/sched"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/tools/server"
	"sandbox-mcp/vm/process"
)

// statusError ends the program with a status and no message.
type statusError int

func (s statusError) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// Main runs the command line and returns the exit status.
func Main(version string, args []string) int {
	process.Main(args)
	var err error
	switch {
	case len(args) == 2 && args[0] == keeper.Command:
		err = keeper.Main(keeper.Dir(args[1]), sandbox.AsParent)
	case len(args) == 1 && args[0] == keeper.UnpackCommand:
		err = keeper.UnpackMain()
	default:
		root := rootCommand(releaseOf(version))
		root.SetArgs(args)
		err = root.Execute()
	}
	var status statusError
	if err != nil && !errors.As(err, &status) {
		fmt.Fprintln(os.Stderr, "sandbox-mcp:", printable(err.Error()))
		return 1
	}
	return int(status)
}

func rootCommand(version string) *cobra.Command {
	root := &cobra.Command{
		Use:   "sandbox-mcp",
		Short: "Linux sandboxes for the model behind an MCP client",
		Long:  "With no command, sandbox-mcp is an MCP server on stdin and stdout.",
		Example: `  sandbox-mcp setup claude-code
  sandbox-mcp exec -- uname -a`,
		Version: version, SilenceErrors: true, SilenceUsage: true,
		RunE: func(cmd *cobra.Command, _ []string) error { return serve(cmd, version) },
	}
	config.AddFlags(root.PersistentFlags())
	root.AddCommand(
		execCommand(),
		shellCommand(),
		callCommand(),
		listCommand(),
		stopCommand(),
		undoCommand(),
		imageCommand(),
		pruneCommand(),
		allowCommand(),
		secretCommand(),
		auditCommand(),
		serveCommand(version),
		uiCommand(version),
		setupCommand(),
		uninstallCommand(),
		doctorCommand(),
		configCommand(),
		versionCommand(version),
	)
	addHelp(root)
	return root
}

var stopSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}

func serve(cmd *cobra.Command, version string) error {
	greetPerson()
	ctx, stop := signal.NotifyContext(cmd.Context(), stopSignals...)
	defer stop()
	// A client that dies may have left its end of stdin open in another process.
	go func(parent int) {
		for os.Getppid() == parent {
			time.Sleep(500 * time.Millisecond)
		}
		stop()
	}(os.Getppid())
	// The SDK allocates some 200 KB a call, which at the usual setting is a collection every twenty calls.
	debug.SetGCPercent(400)
	s := &server.Server{
		Version: version, Project: config.ExplicitProject(cmd.Flags()),
		Settings: func() (*config.Config, error) { return config.Load(cmd.Flags()) },
	}
	sched.Narrow()
	stdin, restore := sched.PolledStdin()
	defer restore()
	return s.Serve(ctx, stdin, os.Stdout)
}

// inProject adapts a command that works on the project. Progress and notes go
// to stderr, and a signal cancels ctx.
func inProject(run func(ctx context.Context, p *sandbox.Project, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		settings, err := config.Load(cmd.Flags())
		if err != nil {
			return err
		}
		dir, err := config.Project(config.ExplicitProject(cmd.Flags()))
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), stopSignals...)
		defer stop()
		manager := sandbox.NewManager(settings)
		defer manager.Close(ctx)
		ctx, advice := notes.Collect(progress.With(ctx, statusLine.show))
		defer printNotes(advice)
		return run(ctx, manager.Project(dir), args)
	}
}

func printNotes(advice *notes.List) {
	statusLine.clear()
	for _, note := range advice.Take() {
		fmt.Fprintln(os.Stderr, "sandbox-mcp:", printable(note))
	}
}
