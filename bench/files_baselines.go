package main

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

func filesShell(dir, script string) error {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", script, err, output)
	}
	return nil
}

// A filesMaker makes what is transferred, as "data" in dir.
type filesMaker func(dir string) error

func filesGoTree(dir string) error {
	return filesShell(dir, `cp -RLp "$(go env GOROOT)/src" data; chmod -R u+w data`)
}

func filesGigabyte(dir string) error {
	f, err := os.Create(filepath.Join(dir, "data"))
	if err != nil {
		return err
	}
	_, err = io.CopyN(f, rand.Reader, 1<<30)
	return errors.Join(err, f.Close())
}

// filesTidy comes before each sample. It removes the copies of a large file, which would fill the page
// cache with unwritten data, but not those of a tree, since ext4 is slow to create files after it has deleted many.
const filesTidy = "find . -maxdepth 1 -type f -name 'copy-*' -delete"

// filesBaseline times work, in a folder that has the data.
func filesBaseline(data filesMaker, prepare string, works ...func(dir string) error) (slowest samples, _ error) {
	dir, err := os.MkdirTemp("", "sandbox-mcp-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := errors.Join(data(dir), filesShell(dir, prepare)); err != nil {
		return nil, err
	}
	for _, work := range works {
		s, err := timings(filesSamples, func() (time.Duration, error) {
			if err := filesShell(dir, filesTidy); err != nil {
				return 0, err
			}
			return timed(func() error { return work(dir) })
		})
		if err != nil {
			return nil, err
		}
		if slowest == nil || s.percentile(50) > slowest.percentile(50) {
			slowest = s
		}
	}
	return slowest, nil
}

func filesTarPipe() (samples, error) {
	return filesBaseline(filesGoTree, "", func(dir string) error { return filesShell(dir, "mkdir $$; tar -C data -cf - . | tar -C $$ -xf -") })
}

func filesCopyOrHash() (samples, error) {
	return filesBaseline(filesGigabyte, "", func(dir string) error { return filesShell(dir, "cp data copy-$$") }, func(dir string) error {
		f, err := os.Open(filepath.Join(dir, "data"))
		if err != nil {
			return err
		}
		defer f.Close()
		_, err = io.Copy(sha256.New(), f)
		return err
	})
}

func filesGitStatus() (samples, error) {
	const commit = `cd data; git init -q; git -c core.compression=0 add -A; git -c user.name=b -c user.email=b@b.test -c gc.auto=0 commit -qm all; echo >>fmt/print.go`
	return filesBaseline(filesGoTree, commit, func(dir string) error { return exec.Command("git", "-C", dir+"/data", "status").Run() })
}
