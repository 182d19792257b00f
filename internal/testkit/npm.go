package testkit

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// NodeModules installs what dir's package.json and package-lock.json name, from
// the machine's own registry, and returns a node_modules folder that runs share.
func NodeModules(dir string) (string, error) {
	if err := Need("node", "npm"); err != nil {
		return "", err
	}
	manifest, manifestErr := os.ReadFile(filepath.Join(dir, "package.json"))
	lock, lockErr := os.ReadFile(filepath.Join(dir, "package-lock.json"))
	if err := errors.Join(manifestErr, lockErr); err != nil {
		return "", err
	}
	return fixture(fmt.Sprintf("npm-%.6x", sha256.Sum256(lock)), "node_modules", func(path string) error {
		install := exec.Command("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
		install.Dir = filepath.Dir(path)
		err := errors.Join(
			os.WriteFile(filepath.Join(install.Dir, "package.json"), manifest, 0o644),
			os.WriteFile(filepath.Join(install.Dir, "package-lock.json"), lock, 0o644))
		if err == nil {
			_, err = output(install)
		}
		return err
	})
}
