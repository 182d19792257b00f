package ctl

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell"
)

const usage = `Usage: sandbox-ctl [--json] COMMAND
  ping
  list
  spawn [--image I] [--name N] [--cpus N] [--memory M]
  destroy NAME
  exec NAME [--timeout SECONDS] [--workdir D] [--stdin] -- CMD...
  run [--image I] [--cpus N] [--memory M] [--timeout SECONDS] [--workdir D] [--stdin] -- CMD...
One word of CMD is a shell line; several are a program and its arguments.
`

// command is a command line.
type command struct {
	method      string
	params      wire.ControlParams
	json, stdin bool
}

func (c command) executes() bool { return c.method == "exec" || c.method == "run" }

func parse(args []string) (c command, err error) {
	flags := flag.NewFlagSet(wire.ControlProgram, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVar(&c.json, "json", false, "")
	// word returns the next argument that is not a flag, of those declared so far.
	word := func(what string) (string, error) {
		if err := flags.Parse(args); err != nil {
			return "", err
		}
		if flags.NArg() == 0 {
			return "", errors.New(what + " is missing")
		}
		args = flags.Args()[1:]
		return flags.Arg(0), nil
	}
	if c.method, err = word("the command"); err != nil {
		return c, err
	}
	c.declare(flags)
	switch c.method {
	case "exec", "destroy":
		c.params.Name, err = word("the child's name")
	case "help":
		err = flag.ErrHelp
	case "ping", "list", "spawn", "run":
	default:
		err = fmt.Errorf("unknown command %q", c.method)
	}
	if err == nil {
		err = flags.Parse(args)
	}
	switch rest := flags.Args(); {
	case err != nil:
	case c.executes() && len(rest) == 0:
		err = errors.New("put the command to run after --")
	case c.executes():
		c.params.Command = script(rest)
	case len(rest) > 0:
		err = fmt.Errorf("%s does not take %q", c.method, rest[0])
	}
	return c, err
}

func (c *command) declare(flags *flag.FlagSet) {
	if c.method == "spawn" {
		flags.StringVar(&c.params.Name, "name", "", "")
	}
	if c.method == "spawn" || c.method == "run" {
		flags.StringVar(&c.params.Image, "image", "", "")
		flags.IntVar(&c.params.CPUs, "cpus", 0, "")
		flags.StringVar(&c.params.Memory, "memory", "", "")
	}
	if c.executes() {
		flags.Float64Var(&c.params.Timeout, "timeout", 0, "")
		flags.StringVar(&c.params.Workdir, "workdir", "", "")
		flags.BoolVar(&c.stdin, "stdin", false, "")
	}
}

func script(words []string) string {
	if len(words) == 1 {
		return words[0]
	}
	for i, word := range words {
		words[i] = shell.Quote(word)
	}
	return strings.Join(words, " ")
}
