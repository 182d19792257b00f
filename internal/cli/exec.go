package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/sandbox/keeper"
)

func execCommand() *cobra.Command {
	var name string
	var req wire.RunRequest
	cmd := &cobra.Command{
		Use:   "exec [-s NAME] -- COMMAND...",
		Short: "Run a command in a sandbox",
		Long: "Run a command in a sandbox, with its shell's directory and variables. Input, output, signals\n" +
			"and the exit status pass through. One argument is a shell line; several are a program and its arguments.",
		Example: `  sandbox-mcp exec -- python3 --version
  sandbox-mcp exec -s build -- 'make && ./a.out' <input.txt`,
		Args: cobra.MinimumNArgs(1),
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, args []string) error {
			if req.ID = rand.Text(); len(args) == 1 {
				req.Script = args[0]
			} else {
				req.Args = args
			}
			return stream(ctx, p.Sandbox(name, sandbox.Always), req)
		}),
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringVarP(&name, "sandbox", "s", sandbox.DefaultName, "the sandbox's name")
	cmd.Flags().StringVarP(&req.Workdir, "workdir", "w", "", "the directory to run in")
	cmd.Flags().StringVarP(&req.User, "user", "u", "", "the user to run as")
	return cmd
}

func stream(ctx context.Context, box sandbox.Caller, req wire.RunRequest) error {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, append(stopSignals, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)...)
	ctx, advice := notes.Collect(ctx)
	s, err := wire.Run.Open(ctx, box, req)
	printNotes(advice)
	if err != nil {
		return err
	}
	defer s.Close()
	go func() {
		for sig := range signals {
			// It fails only when the command has gone.
			_, _ = wire.Signal.Call(context.Background(), box, wire.KillRequest{Name: req.ID, Signal: unix.SignalName(sig.(syscall.Signal))})
		}
	}()
	go func() {
		_, _ = s.ReadFrom(os.Stdin) // input that cannot be read has ended
		_ = s.CloseWrite()
	}()
	s.Stderr, s.Note = os.Stderr, func(note string) { notes.Addf(ctx, "%s", note) }
	defer printNotes(advice)
	var status int
	if _, err = s.WriteTo(os.Stdout); err == nil {
		status, err = wire.Run.Result(s)
	}
	if errors.Is(err, wire.ErrLost) {
		return keeper.ErrInterrupted
	}
	if err != nil {
		return err
	}
	return statusError(status)
}
