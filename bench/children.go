package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"sandbox-mcp/internal/testkit"
)

func childrenRows() []row {
	const pool = "SANDBOX_MCP_POOL=1"
	return []row{
		{"`run` of `echo hi` from the pool, container", "ms", container.with(childrenRunFromPool, pool), bubblewrap, 3},
		{"200 of `run` back to back, each, against `podman run --rm`", "ms", container.with(childrenRunsInARow, pool), childrenPodman, 0.2},
		{"`sandbox-ctl run -- true`, container", "ms", childrenControlRun, bubblewrap, 10},
		{"`create` beside 200 running containers, with memory to measure", "ms", container.with(childrenCrowdedCreate, "SANDBOX_MCP_MAX_TOTAL_MEMORY=3G"), bubblewrap, 0},
	}
}

func (c *client) runEcho() (time.Duration, error) {
	r, err := c.call("run", args{"code": "echo hi"})
	if err != nil {
		return 0, err
	}
	if r.Stdout != "hi\n" {
		return 0, fmt.Errorf("want hi, but %v", r)
	}
	return r.Elapsed, nil
}

func childrenRunFromPool(c *client) (samples, error) {
	return timings(50, func() (time.Duration, error) {
		if err := c.awaitSpares(1); err != nil {
			return 0, err
		}
		return c.runEcho()
	})
}

// childrenRunsInARow gives the mean, since a rate is at stake.
func childrenRunsInARow(c *client) (samples, error) {
	const runs = 200
	elapsed, err := timed(func() (err error) {
		for i := 0; i < runs && err == nil; i++ {
			_, err = c.runEcho()
		}
		return err
	})
	return samples{elapsed.Seconds() * 1000 / runs}, err
}

// childrenPodman runs BusyBox from a store of its own.
func childrenPodman() (_ samples, err error) {
	if err := testkit.Need("podman"); err != nil {
		return nil, err
	}
	image, err := testkit.BusyboxImage(v1.Config{})
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "podman-")
	if err != nil {
		return nil, err
	}
	podman := func(words ...string) *exec.Cmd {
		return exec.Command("podman", append([]string{
			"--root", filepath.Join(dir, "root"), "--runroot", filepath.Join(dir, "run"), "--runtime", "runc", "--cgroup-manager", "cgroupfs",
		}, words...)...)
	}
	defer func() { err = errors.Join(err, childrenRun(podman("rmi", "--all")), os.RemoveAll(dir)) }()
	load := podman("import", "-", "localhost/bench")
	load.Stdin = mutate.Extract(image)
	if err := childrenRun(load); err != nil {
		return nil, err
	}
	return timings(20, func() (time.Duration, error) {
		return timed(func() error {
			return childrenRun(podman("run", "--rm", "--network=none", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024", "localhost/bench", "/bin/sh", "-c", "echo hi"))
		})
	})
}

func childrenRun(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w: %s", cmd, err, bytes.TrimSpace(output))
	}
	return nil
}

// childrenControlRun is timed in the guest.
func childrenControlRun() (samples, error) {
	home, err := container.project()
	if err == nil {
		home, err = home.WithTables("[spawn.default]\nmax_total = 1000")
	}
	if err != nil {
		return nil, err
	}
	return serve(home, func(c *client) (s samples, _ error) {
		r, err := c.call("exec", args{"command": `set -e; sandbox-ctl run -- true
			for i in $(seq 50); do from=${EPOCHREALTIME/./}; sandbox-ctl run -- true; echo $((${EPOCHREALTIME/./} - from)); done`})
		if err != nil {
			return nil, err
		}
		for field := range strings.FieldsSeq(r.Stdout) {
			microseconds, err := strconv.ParseFloat(field, 64)
			if err != nil {
				return nil, err
			}
			s = append(s, microseconds/1000)
		}
		slices.Sort(s)
		return s, nil
	})
}

func childrenCrowdedCreate(c *client) (samples, error) {
	count := 0
	create := func() (time.Duration, error) {
		count++
		r, err := c.call("create", args{"sandbox": fmt.Sprint("crowd-", count)})
		if err != nil {
			return 0, err
		}
		return r.Elapsed, nil
	}
	for range 200 {
		if _, err := create(); err != nil {
			return nil, err
		}
	}
	s, err := timings(20, create)
	if running := len(c.home.Keepers()); err == nil && running != count {
		err = fmt.Errorf("%d of %d sandboxes still run", running, count)
	}
	return s, err
}
