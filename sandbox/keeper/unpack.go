package keeper

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"sandbox-mcp/internal/image"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/drivers"
)

// UnpackCommand is the argument that makes the binary unpack one image. That
// takes a machine, and on a Mac the server may lack the right to start one.
const UnpackCommand = "unpacker"

// Unpacking is the work of making Dir into a vm.Spec's Image.
type Unpacking struct {
	Driver  drivers.Name
	Options drivers.Options
	Store   string // the image store's folder
	Name    string
	Layers  []image.Layer
	Dir     string
}

// Run does the work in a child process, which stops when ctx or this process ends.
func (u Unpacking) Run(ctx context.Context) error {
	if err := withholdInherited(); err != nil {
		return err
	}
	program, err := u.Options.Program(ctx)
	if err != nil {
		return err
	}
	var failure bytes.Buffer
	cmd := exec.CommandContext(ctx, program, UnpackCommand)
	cmd.Stderr, cmd.SysProcAttr = &failure, &syscall.SysProcAttr{Setsid: true}
	orders, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	updates, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Cancel = orders.Close
	if err := cmd.Start(); err != nil {
		return err
	}
	_ = json.NewEncoder(orders).Encode(u) // a child that has died says why below
	for decoder, update := json.NewDecoder(updates), (progress.Update{}); decoder.Decode(&update) == nil; {
		progress.Report(ctx, update)
	}
	if err = cmd.Wait(); err != nil && failure.Len() > 0 {
		return errors.New(strings.TrimPrefix(strings.TrimSpace(failure.String()), "sandbox-mcp: "))
	}
	return err
}

// UnpackMain is the child process.
func UnpackMain() error {
	var u Unpacking
	if err := json.NewDecoder(os.Stdin).Decode(&u); err != nil {
		return errors.New("an unpacker is started by the server, not by hand")
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	updates := json.NewEncoder(os.Stdout)
	ctx = progress.With(ctx, func(update progress.Update) { _ = updates.Encode(update) })
	driver, err := u.Options.Open(u.Driver)
	if err != nil {
		return err
	}
	var layers []vm.Layer
	for i, layer := range u.Layers {
		layers = append(layers, func() (io.ReadCloser, error) {
			r, err := image.Open(u.Store).OpenLayer(layer)
			step := fmt.Sprintf("Unpacking %s, layer %d of %d", u.Name, i+1, len(u.Layers))
			return struct {
				io.Reader
				io.Closer
			}{progress.Reader(ctx, r, step, 0), r}, err
		})
	}
	return vm.Unpack(ctx, driver, u.Dir, layers)
}
