package apt

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"sandbox-mcp/internal/progress"
)

// client runs apt's programs. The zero value uses the host's own settings.
type client struct {
	dir     string
	options []string
}

func (c client) run(ctx context.Context, stdout io.Writer, program string, args ...string) error {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "/usr/bin/"+program, slices.Concat(c.options, args)...)
	// MCP clients often start their servers with next to no environment.
	cmd.Env = append(os.Environ(), "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL=C")
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.dir, stdout, &stderr
	cmd.WaitDelay = 2 * time.Second // for apt's download processes to notice that it was killed
	err := cmd.Run()
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, strings.Join(strings.Fields(stderr.String()), " "))
	}
	return nil
}

func (c client) output(ctx context.Context, program string, args ...string) (string, error) {
	var stdout strings.Builder
	err := c.run(ctx, &stdout, program, args...)
	return stdout.String(), err
}

// field returns the first word of a field of the newest version of a package.
func (c client) field(ctx context.Context, pkg, name string) (string, error) {
	record, err := c.output(ctx, "apt-cache", "show", "--no-all-versions", pkg)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(record) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == name+":" {
			return strings.TrimSuffix(words[1], ","), nil
		}
	}
	return "", fmt.Errorf("apt's record of %s has no %s", pkg, name)
}

// status turns apt's "dlstatus:1:42.5:..." lines, which arrive whole, into
// progress.
type status func(percent float64)

func newStatus(ctx context.Context, size string) status {
	total, _ := strconv.ParseInt(size, 10, 64) // zero means unknown
	return func(percent float64) {
		progress.Report(ctx, progress.Update{Message: "Downloading the kernel", Done: int64(percent / 100 * float64(total)), Total: total})
	}
}

func (report status) Write(p []byte) (int, error) {
	for line := range strings.Lines(string(p)) {
		var item int
		var percent float64
		if _, err := fmt.Sscanf(line, "dlstatus:%d:%f:", &item, &percent); err == nil {
			report(percent)
		}
	}
	return len(p), nil
}
