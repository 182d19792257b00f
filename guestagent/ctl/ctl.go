// Package ctl is sandbox-ctl, with which a sandbox's own programs spawn and use
// children. It only words requests and shows replies: the keeper decides everything.
package ctl

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"sandbox-mcp/internal/wire"
)

// The exit statuses that are sandbox-ctl's own.
const (
	statusFailed = 1
	statusUsage  = 2
	// statusNotRun is for exec and run, whose lower statuses are the command's.
	statusNotRun = 125
)

// Main runs sandbox-ctl and returns its exit status.
func Main(args []string) int {
	c, err := parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Print(usage)
		return 0
	}
	if err != nil {
		say(err.Error())
		fmt.Fprint(os.Stderr, usage)
		return statusUsage
	}
	status, err := c.run()
	if err == nil {
		return status
	}
	if say(err.Error()); c.executes() {
		return statusNotRun
	}
	return statusFailed
}

func say(messages ...string) {
	for _, message := range messages {
		fmt.Fprintln(os.Stderr, wire.ControlProgram+":", message)
	}
}

func (c command) run() (status int, _ error) {
	c.params.Base64 = c.executes() && !c.json
	if c.stdin {
		input, err := io.ReadAll(io.LimitReader(os.Stdin, wire.MaxControlStdin+1))
		if err != nil {
			return 0, fmt.Errorf("read the input: %w", err)
		}
		if len(input) > wire.MaxControlStdin {
			return 0, fmt.Errorf("the input is over the limit of %d KiB; send it in parts", wire.MaxControlStdin>>10)
		}
		if c.params.Stdin = string(input); c.params.Base64 {
			c.params.Stdin = base64.StdEncoding.EncodeToString(input)
		}
	}
	result, err := call(wire.ControlRequest{ID: json.RawMessage("1"), Method: c.method, Params: c.params})
	if err != nil {
		return 0, err
	}
	return c.show(result)
}

func call(req wire.ControlRequest) (json.RawMessage, error) {
	c, err := net.Dial("unix", wire.ControlSocket)
	if err != nil {
		return nil, fmt.Errorf("this sandbox may not spawn: %w", err)
	}
	defer c.Close()
	_ = json.NewEncoder(c).Encode(req) // a refusal may come before it is read
	var reply wire.ControlReply
	if err := json.NewDecoder(c).Decode(&reply); err != nil {
		return nil, fmt.Errorf("no reply from the host: %w", err)
	}
	if reply.Error != nil {
		return nil, errors.New(reply.Error.Message)
	}
	return reply.Result, nil
}

func (c command) show(result json.RawMessage) (status int, _ error) {
	var r struct {
		wire.ControlPong
		wire.ControlList
		wire.ControlOutput
		Name string
	}
	if err := json.Unmarshal(result, &r); err != nil {
		return 0, err
	}
	switch {
	case c.json:
		fmt.Printf("%s\n", result)
		return r.ExitCode, nil
	case c.executes():
		stdout, _ := base64.StdEncoding.DecodeString(r.Stdout) // the host encoded them
		stderr, _ := base64.StdEncoding.DecodeString(r.Stderr)
		if _, err := os.Stdout.Write(stdout); err != nil {
			return 0, err
		}
		_, _ = os.Stderr.Write(stderr) // there is nowhere else to report it
		if r.TimedOut {
			say("the command timed out and was killed")
		}
	case c.method == "ping":
		fmt.Printf("ok (parent: %s)\n", r.Parent)
	case c.method == "list":
		showList(r.Children)
	default:
		fmt.Println(r.Name)
	}
	say(r.Notes...)
	return r.ExitCode, nil
}

func showList(children []wire.ControlChild) {
	width := len("NAME")
	for _, child := range children {
		width = max(width, len(child.Name))
	}
	const row = "%-*s  %-4v  %-6v  %-8v  %s\n"
	fmt.Printf(row, width, "NAME", "CPUS", "MEMORY", "TTL", "IMAGE")
	for _, child := range children {
		fmt.Printf(row, width, child.Name, child.CPUs, fmt.Sprint(child.Memory>>20, "M"), max(0, time.Until(child.Expires)).Round(time.Second), child.Image)
	}
}
