package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"sandbox-mcp/internal/build"
	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/containerfile"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/sandbox"
)

type buildOptions struct {
	sandbox.BuildRequest
	file  string
	args  []string
	quiet bool
}

func imageBuildCommand() *cobra.Command {
	var o buildOptions
	cmd := &cobra.Command{
		Use: "build NAME [CONTEXT]", Short: "Build an image for this project from a Containerfile", Args: cobra.MaximumNArgs(2),
		Long: "Build an image for this project. CONTEXT is the folder that COPY reads, and has the Containerfile or Dockerfile;\n" +
			"it defaults to the working directory. Every step runs in a sandbox, under the network policy.",
		Example: "  sandbox-mcp image build myapp .\n  sandbox-mcp image build dev --build-arg BASE=debian:bookworm",
		RunE:    inProject(o.run),
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.Name, "tag", "t", "", "the image's name, in place of the first argument")
	flags.StringVarP(&o.file, "file", "f", "", "the Containerfile, or - for stdin")
	flags.StringArrayVar(&o.args, "build-arg", nil, "NAME=value for an ARG; NAME alone takes it from the environment")
	flags.StringVar(&o.Target, "target", "", "the stage to build, in place of the last")
	flags.BoolVar(&o.NoCache, "no-cache", false, "run every step again")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "do not print the steps and their output")
	return cmd
}

func (o *buildOptions) run(ctx context.Context, p *sandbox.Project, args []string) error {
	if o.Name == "" && len(args) > 0 {
		o.Name, args = args[0], args[1:]
	}
	if o.Name == "" || o.Name == "." || len(args) > 1 {
		return errors.New("give the image's name and then its folder, as in `sandbox-mcp image build myapp .`")
	}
	dir := append(args, ".")[0]
	root, err := os.OpenRoot(dir)
	if err != nil {
		return fmt.Errorf("the context: %w", err)
	}
	defer root.Close()
	if o.Context, err = build.NewContext(root, func(string) error { return nil }); err != nil { // a person has chosen it
		return err
	}
	if o.Containerfile, err = o.readContainerfile(dir); err != nil {
		return err
	}
	o.Args = map[string]string{}
	for _, arg := range o.args {
		name, value, ok := strings.Cut(arg, "=")
		if !ok {
			value, ok = os.LookupEnv(name)
		}
		if ok {
			o.Args[name] = value
		}
	}
	if !o.quiet {
		o.Output = buildLog{}
	}
	built, err := p.BuildImage(ctx, o.BuildRequest)
	if err == nil {
		printText(fmt.Sprintf("Built %s (%v): %s run, %d cached.", built.Name, config.Size(built.Size), plural.Of(built.Ran, "step"), built.Cached))
	}
	return err
}

func (o *buildOptions) readContainerfile(dir string) (string, error) {
	read := func(r io.Reader) (string, error) {
		text, err := io.ReadAll(io.LimitReader(r, containerfile.MaxSize+1))
		return string(text), err
	}
	paths := []string{o.file}
	switch o.file {
	case "-":
		return read(os.Stdin)
	case "":
		paths = []string{filepath.Join(dir, "Containerfile"), filepath.Join(dir, "Dockerfile")}
	}
	for _, path := range paths {
		if f, err := os.Open(path); err == nil {
			defer f.Close()
			return read(f)
		} else if o.file != "" || !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	if text, ok := sandbox.BuiltinContainerfile(o.Name); ok {
		return text, nil
	}
	return "", fmt.Errorf("%s has no Containerfile or Dockerfile; name one with -f", dir)
}

// buildLog prints what a build's commands print, which a terminal must not obey.
type buildLog struct{}

func (buildLog) Write(p []byte) (int, error) {
	statusLine.clear()
	fmt.Fprint(os.Stderr, printable(strings.ReplaceAll(strings.ReplaceAll(string(p), "\r\n", "\n"), "\r", "\n")))
	return len(p), nil
}
