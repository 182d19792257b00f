package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
)

// confirm asks a question whose answer is no unless it is yes.
func confirm(ctx context.Context, in io.Reader, out io.Writer, question string) (bool, error) {
	if _, err := fmt.Fprint(out, question, " [y/N] "); err != nil {
		return false, err
	}
	answer, err := interruptible(ctx, func() (string, error) { return bufio.NewReader(in).ReadString('\n') })
	if errors.Is(err, io.EOF) {
		_, err = fmt.Fprintln(out)
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return err == nil && (answer == "y" || answer == "yes"), err
}

// interruptible gives up on a read when a signal ends ctx. The read lasts until the program exits.
func interruptible[T any](ctx context.Context, read func() (T, error)) (none T, _ error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
