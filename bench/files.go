package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

const filesSamples = 3

func filesRows() (rows []row) {
	const usualMemory = "SANDBOX_MCP_MEMORY=2G" // with less, a sandbox has to wait for the disk, and the baselines do not
	for _, t := range []struct {
		name    string
		tier    *tier
		samples int
		target  float64 // 1 where the targets hold, 0 where figures are only reported
	}{{"container", container, filesSamples, 1}, {"VM", vm, 1, 0}} {
		add := func(name, unit string, work func(*client, int) (samples, error), baseline measure, target float64) {
			measure := t.tier.with(func(c *client) (samples, error) { return work(c, t.samples) }, "SANDBOX_MCP_REPLY_WITHIN=10m", usualMemory)
			rows = append(rows, row{name + ", " + t.name, unit, measure, baseline, target * t.target})
		}
		add("`upload` of Go's source tree", "ms", filesUploading(filesGoTree), filesTarPipe, 3)
		add("`download` of Go's source tree", "ms", filesDownloading(filesGoTree), filesTarPipe, 3)
		add("`upload` of a 1 GB file", "ms", filesUploading(filesGigabyte), filesCopyOrHash, 1.5)
		add("`download` of a 1 GB file", "ms", filesDownloading(filesGigabyte), filesCopyOrHash, 1.5)
		add("extra memory while a 1 GB file goes both ways", "MB", filesMemory, nil, 50)
		add("a save in Go's source tree seen in the guest", "ms", filesSave, nil, 20)
		add("warm `exec` with Go's source tree synced", "ms", filesSyncedExec, nil, 0)
		add("`diff` of one edit in Go's source tree", "ms", filesDiff, filesGitStatus, 2)
	}
	return rows
}

// filesTransfer times a call, which must move over 100 MB.
func filesTransfer(c *client, tool string, a args) (time.Duration, error) {
	r, err := c.call(tool, a)
	if err != nil {
		return 0, err
	}
	if r.Bytes < 100e6 {
		return 0, fmt.Errorf("too little was moved: %v", r)
	}
	return r.Elapsed, nil
}

var filesUpload = args{"local_path": "data", "sandbox_path": "data"}

// filesUploading gives each sample a new place, so that nothing of the last one is of use.
func filesUploading(data filesMaker) func(*client, int) (samples, error) {
	return func(c *client, n int) (samples, error) {
		if err := data(c.home.Project); err != nil {
			return nil, err
		}
		s, err := timings(n, func() (time.Duration, error) {
			if _, err := c.call("exec", args{"command": filesTidy}); err != nil {
				return 0, err
			}
			return filesTransfer(c, "upload", args{"local_path": "data", "sandbox_path": "copy-" + rand.Text()})
		})
		return s, errors.Join(err, filesWipe(c))
	}
}

// filesWipe frees the space on both sides. It uses the command line, which waits for that.
func filesWipe(c *client) error {
	_, err := c.home.Run("call", "destroy", "sandbox=default", "wipe_workspace=true")
	return errors.Join(err, filesShell(c.home.Project, "rm -rf data copy-*"))
}

// filesSent gives work a sandbox that has the data, and frees both copies afterwards.
func filesSent(c *client, data filesMaker, work func() (samples, error)) (samples, error) {
	if err := data(c.home.Project); err != nil {
		return nil, err
	}
	if _, err := filesTransfer(c, "upload", filesUpload); err != nil {
		return nil, err
	}
	s, err := work()
	return s, errors.Join(err, filesWipe(c))
}

func filesDownload(c *client) (time.Duration, error) {
	if err := filesShell(c.home.Project, filesTidy); err != nil {
		return 0, err
	}
	return filesTransfer(c, "download", args{"sandbox_path": "data", "local_path": "copy-" + rand.Text()})
}

func filesDownloading(data filesMaker) func(*client, int) (samples, error) {
	return func(c *client, n int) (samples, error) {
		return filesSent(c, data, func() (samples, error) {
			return timings(n, func() (time.Duration, error) { return filesDownload(c) })
		})
	}
}

// filesMemory follows the keeper and the agent. Of a VM it follows the keeper alone, since the guest's page cache is not ours.
func filesMemory(c *client, _ int) (samples, error) {
	r, err := c.call("create", args{"sandbox": "default"})
	if err = errors.Join(err, filesGigabyte(c.home.Project)); err != nil {
		return nil, err
	}
	processes := c.home.Keepers()
	if r.Isolation != "vm" {
		processes = processes[0].Tree()
	}
	done := make(chan error, 1)
	var seen samples
	for {
		var total int64
		for _, process := range processes {
			pss, _ := process.PSS() // one that has ended has none
			total += pss
		}
		if seen = append(seen, float64(total)/1e6); len(seen) == 1 {
			go func() {
				_, err := filesTransfer(c, "upload", filesUpload)
				if err == nil {
					_, err = filesDownload(c)
				}
				done <- err
			}()
		}
		select {
		case err := <-done:
			return samples{slices.Max(seen) - seen[0]}, errors.Join(err, filesWipe(c))
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func filesSynced(c *client, work func() (samples, error)) (samples, error) {
	return filesSent(c, filesGoTree, func() (samples, error) {
		if _, err := c.call("sync_start", args{"local_dir": "data", "sandbox_dir": "data"}); err != nil {
			return nil, err
		}
		return work()
	})
}

// filesSave has a command wait for each save before it is made, since a later call would hurry the sync.
func filesSave(c *client, n int) (samples, error) {
	return filesSynced(c, func() (samples, error) {
		version := 0
		return timings(10*n, func() (time.Duration, error) {
			const headStart = 100 * time.Millisecond
			version++
			var saved time.Time
			failed := make(chan error)
			time.AfterFunc(headStart, func() {
				saved = time.Now()
				failed <- os.WriteFile(fmt.Sprintf("%s/data/fmt/saved-%d", c.home.Project, version), []byte(text(4096)), 0o644)
			})
			_, err := c.call("exec", args{"command": fmt.Sprintf("until [ -s data/fmt/saved-%d ]; do sleep 0.001; done", version), "timeout": 10})
			ended := time.Now()
			err = errors.Join(err, <-failed)
			return ended.Sub(saved), err
		})
	})
}

func filesSyncedExec(c *client, _ int) (samples, error) {
	return filesSynced(c, func() (samples, error) { return echo(c) })
}

func filesDiff(c *client, n int) (samples, error) {
	return filesSent(c, filesGoTree, func() (samples, error) {
		if _, err := c.call("exec", args{"command": "echo '// edited' >>data/fmt/print.go"}); err != nil {
			return nil, err
		}
		return timings(4*n, func() (time.Duration, error) {
			r, err := c.call("diff", nil)
			if err != nil {
				return 0, err
			}
			if strings.Count(r.Text, "diff --git") != 1 || !strings.Contains(r.Text, "+// edited") {
				return 0, fmt.Errorf("want the one edit, but %v", r)
			}
			return r.Elapsed, nil
		})
	})
}
