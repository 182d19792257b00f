package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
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

// streamed is a command that runs in a sandbox on this process's input and output.
type streamed struct {
	wire.RunRequest
	sandbox    string
	onTerminal bool
}

func (s *streamed) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&s.sandbox, "sandbox", "s", sandbox.DefaultName, "the sandbox's `name`")
	cmd.Flags().StringVarP(&s.Workdir, "workdir", "w", "", "the `directory` to run in")
	cmd.Flags().StringVarP(&s.User, "user", "u", "", "the `user` to run as")
	_ = cmd.RegisterFlagCompletionFunc("sandbox", completeSandboxes) // fails only for an unknown flag
}

func execCommand() *cobra.Command {
	var s streamed
	cmd := &cobra.Command{
		Use:   "exec [-s NAME] [-t] -- COMMAND...",
		Short: "Run a command in a sandbox",
		Long: "Run a command in a sandbox, with its shell's directory and variables. Input, output, signals\n" +
			"and the exit status pass through. One argument is a shell line; several are a program and its arguments.",
		Example: `  sandbox-mcp exec -- python3 --version
  sandbox-mcp exec -s build -- 'make && ./a.out' <input.txt
  sandbox-mcp exec -t -- top`,
		Args: cobra.MinimumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, args []string) error {
			if s.onTerminal && !isTerminal(os.Stdin) {
				return errors.New("--tty needs a terminal on stdin; leave it out to pass a pipe or a file")
			}
			if len(args) == 1 {
				s.Script = args[0]
			} else {
				s.Args = args
			}
			return s.run(ctx, p)
		}),
	}
	s.addFlags(cmd)
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().BoolVarP(&s.onTerminal, "tty", "t", false, "give the command a terminal")
	return cmd
}

func shellCommand() *cobra.Command {
	var s streamed
	cmd := &cobra.Command{
		Use:   "shell [-s NAME]",
		Short: "Open a terminal in a sandbox",
		Long: "Open a terminal in a sandbox: bash if its image has it, else sh. It starts with the directory and variables\n" +
			"of the model's shell, and does not change them. If stdin is not a terminal, it is read as a script.",
		Example: `  sandbox-mcp shell
  sandbox-mcp shell -s build -u nobody`,
		Args: cobra.NoArgs,
		RunE: inProject(func(ctx context.Context, p *sandbox.Project, _ []string) error {
			s.Script, s.onTerminal = `exec "$0" # sandbox-mcp shell`, isTerminal(os.Stdin)
			return s.run(ctx, p)
		}),
	}
	s.addFlags(cmd)
	return cmd
}

func (s *streamed) run(ctx context.Context, p *sandbox.Project) error {
	box := p.Sandbox(s.sandbox, sandbox.Always)
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, append(stopSignals, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)...)
	if s.ID = rand.Text(); s.onTerminal {
		signal.Notify(signals, syscall.SIGWINCH)
		s.Terminal = new(windowSize())
	}
	ctx, advice := notes.Collect(ctx)
	stream, err := wire.Run.Open(ctx, box, s.RunRequest)
	printNotes(advice)
	if err != nil {
		return err
	}
	defer stream.Close()
	defer printNotes(advice)
	stream.Note = func(note string) { notes.Addf(ctx, "%s", note) }
	if s.onTerminal {
		restore, err := makeRaw()
		if err != nil {
			return err
		}
		defer restore()
	}
	go s.passSignals(box, signals)
	status, err := s.passBytes(stream)
	if errors.Is(err, wire.ErrLost) {
		return keeper.ErrInterrupted
	}
	if err != nil {
		return err
	}
	return statusError(status)
}

// passSignals ignores failures, which mean that the command has gone.
func (s *streamed) passSignals(box sandbox.Caller, signals <-chan os.Signal) {
	for sig := range signals {
		if sig == syscall.SIGWINCH {
			_, _ = wire.Resize.Call(context.Background(), box, wire.ResizeRequest{ID: s.ID, Size: windowSize()})
			continue
		}
		if s.onTerminal && sig == syscall.SIGTERM {
			sig = syscall.SIGHUP // an interactive shell ignores TERM
		}
		_, _ = wire.Signal.Call(context.Background(), box, wire.KillRequest{Name: s.ID, Signal: unix.SignalName(sig.(syscall.Signal))})
	}
}

func (s *streamed) passBytes(stream *wire.Stream) (status int, _ error) {
	go func() {
		_, _ = stream.ReadFrom(os.Stdin) // input that cannot be read has ended
		_ = stream.CloseWrite()
	}()
	guarded := func(f *os.File) io.Writer {
		if !isTerminal(f) {
			return f
		}
		return &escapeFilter{to: f, wholeScreen: s.onTerminal}
	}
	stream.Stderr = guarded(os.Stderr)
	if _, err := stream.WriteTo(guarded(os.Stdout)); err != nil {
		return 0, err
	}
	return wire.Run.Result(stream)
}
