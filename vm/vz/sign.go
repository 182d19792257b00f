package vz

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed" // for the entitlements
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"sandbox-mcp/internal/hostfs"
)

//go:embed entitlements.plist
var entitlements []byte

const entitlement = "com.apple.security.virtualization"

// Signer spares users the entitlement that starting a VM takes, which `go install` does not give.
type Signer struct {
	Codesign string // the program, which every Mac has
	CacheDir string
}

// Entitled returns program if it has the entitlement, and else a signed copy
// of it. It asks codesign once for each version of the file.
func (s Signer) Entitled(ctx context.Context, program string) (string, error) {
	info, err := os.Stat(program)
	if err != nil {
		return "", err
	}
	// Each version gets a new file: the kernel kills a program whose file changed after it first ran.
	version := sha256.Sum256(fmt.Append(nil, program, info.Size(), info.ModTime().UnixNano()))
	dir := filepath.Join(s.CacheDir, "signed", fmt.Sprintf("%.8x", version))
	const name = "sandbox-mcp"
	err = hostfs.BuildOnce(ctx, dir, func(scratch string) error {
		granted, _ := exec.CommandContext(ctx, s.Codesign, "--display", "--entitlements", "-", program).Output() // fails if it is unsigned
		if bytes.Contains(granted, []byte(entitlement)) {
			return nil
		}
		return s.signCopy(ctx, program, filepath.Join(scratch, name))
	})
	if err != nil {
		return "", fmt.Errorf("sign a copy of %s so that it can start VMs: %w; a binary from `make build` or a release is signed already", program, err)
	}
	if signed := filepath.Join(dir, name); hostfs.Exists(signed) {
		return signed, nil
	}
	return program, nil
}

func (s Signer) signCopy(ctx context.Context, program, duplicate string) error {
	original, err := os.Open(program)
	if err != nil {
		return err
	}
	defer original.Close()
	plist := duplicate + ".plist"
	if err := errors.Join(hostfs.WriteFrom(duplicate, original), os.Chmod(duplicate, 0o700), hostfs.WriteFile(plist, entitlements)); err != nil {
		return err
	}
	if said, err := exec.CommandContext(ctx, s.Codesign, "--force", "--sign", "-", "--entitlements", plist, duplicate).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(said))
	}
	return nil
}
