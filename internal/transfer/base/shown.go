package base

import (
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sandbox-mcp/internal/tree"
)

// Shown is what a diff last showed to one reviewer, by guest path.
type Shown map[string]tree.State

func (b *Base) shownFile(reviewer string) string {
	return filepath.Join(b.dir, fmt.Sprintf("shown-%x", reviewer))
}

// Shown returns what SetShown last stored.
func (b *Base) Shown(reviewer string) (Shown, error) {
	shown := Shown{}
	f, err := os.Open(b.shownFile(reviewer))
	if errors.Is(err, fs.ErrNotExist) {
		return shown, nil
	}
	if err == nil {
		defer f.Close()
		err = gob.NewDecoder(f).Decode(&shown)
	}
	if err != nil {
		return Shown{}, fmt.Errorf("read what the last diff showed: %w; call `diff` again", err)
	}
	return shown, nil
}

// SetShown replaces what a reviewer has seen.
func (b *Base) SetShown(reviewer string, shown Shown) error {
	f, err := b.createAside()
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err := cmp.Or(gob.NewEncoder(f).Encode(shown), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), b.shownFile(reviewer))
}
