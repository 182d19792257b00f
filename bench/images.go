package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// The changes in a snapshot: 200 MB, in files of 100 KB.
const snapshotFiles, snapshotFileSize = 2000, 100_000

func imageRows() []row {
	return []row{
		{"`snapshot` of 200 MB of changes, container, against `tar`", "ms", container.with(snapshotChanges), container.with(tarChanges), 3},
		{"`reset` of 200 MB of changes, container", "ms", container.with(resetChanges), nil, 0},
		{"`build_image`, fully cached, 10 steps and 500 files", "ms", container.with(cachedBuild), nil, 100},
	}
}

func writeRandomFiles(dir string, count, size int) error {
	err := os.MkdirAll(dir, 0o755)
	content := make([]byte, size)
	for i := 0; i < count && err == nil; i++ {
		_, _ = rand.Read(content) // never fails
		err = os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), content, 0o644)
	}
	return err
}

// tarChanges writes the archive to the disk that holds the state, and does not wait for it to get there.
func tarChanges(c *client) (samples, error) {
	dir, archive := filepath.Join(c.home.Project, "changes"), filepath.Join(c.home.Project, "changes.tar")
	defer os.RemoveAll(dir)
	if err := errors.Join(writeRandomFiles(dir, snapshotFiles, snapshotFileSize), exec.Command("sync", "-f", dir).Run()); err != nil {
		return nil, err
	}
	return timings(7, func() (time.Duration, error) {
		defer os.Remove(archive)
		return timed(exec.Command("tar", "-cf", archive, "-C", dir, ".").Run)
	})
}

func (c *client) makeChanges() error {
	const script = "mkdir /opt/changes && head -c %d /dev/urandom | split -a 4 -b %d - /opt/changes/ && sync -f /opt/changes"
	_, err := c.call("exec", args{"command": fmt.Sprintf(script, snapshotFiles*snapshotFileSize, snapshotFileSize)})
	return err
}

func snapshotChanges(c *client) (samples, error) {
	if err := c.makeChanges(); err != nil {
		return nil, err
	}
	return timings(7, func() (time.Duration, error) {
		r, err := c.call("snapshot", args{"snapshot_name": "changes"})
		if err != nil {
			return 0, err
		}
		if r.Size < snapshotFiles*snapshotFileSize {
			return 0, fmt.Errorf("the snapshot is too small: %v", r)
		}
		_, err = c.call("delete_snapshot", args{"snapshot_name": "changes"})
		return r.Elapsed, err
	})
}

func resetChanges(c *client) (samples, error) {
	return timings(3, func() (time.Duration, error) {
		if err := c.makeChanges(); err != nil {
			return 0, err
		}
		r, err := c.call("reset", args{})
		if err != nil {
			return 0, err
		}
		return r.Elapsed, nil
	})
}

func cachedBuild(c *client) (samples, error) {
	if err := writeRandomFiles(filepath.Join(c.home.Project, "src"), 500, 10_000); err != nil {
		return nil, err
	}
	containerfile := "FROM host\nWORKDIR /app\nCOPY src src\n"
	for i := range 8 {
		containerfile += fmt.Sprintf("RUN echo %d >step\n", i)
	}
	return c.repeat(30, "build_image", args{"name": "cached", "containerfile": containerfile, "context": "."}, 1)
}
