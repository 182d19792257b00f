package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/notes"
)

// rebuild makes the state file from the journal, whole or not at all. If
// damage says what is wrong with the present file, that is set aside.
func (s *Store) rebuild(ctx context.Context, damage error) error {
	changes, err := s.journal.read()
	if err != nil {
		return err
	}
	if damage != nil && len(changes) == 0 {
		// An empty state would have every image and disk collected as unused.
		return fmt.Errorf("%w, and %s is missing too; restore either from a backup, or move the folder %s away to start afresh",
			damage, s.journal, filepath.Dir(s.path))
	}
	fresh := s.path + ".partial"
	defer os.Remove(fresh)
	if err := s.replay(fresh, changes); err != nil {
		return err
	}
	if damage != nil {
		aside := s.path + ".damaged-" + time.Now().UTC().Format("20060102T150405.000000")
		if err := os.Rename(s.path, aside); err != nil {
			return err
		}
		notes.Addf(ctx, "The state file was damaged and has been rebuilt from its journal. The damaged one is kept as %s. The cause: %v.", aside, damage)
	}
	hostfs.ExcludeFromBackups(filepath.Dir(s.path))
	return os.Rename(fresh, s.path)
}

func (s *Store) replay(path string, changes []change) error {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	db, err := bolt.Open(path, 0o600, nil)
	if err != nil {
		return fmt.Errorf("make the state file: %w", err)
	}
	defer db.Close()
	return db.Update(func(boltTx *bolt.Tx) error {
		tx := Tx{boltTx, new([]change)}
		format := change{string(metaBucket), formatKey, []byte(strconv.Itoa(Format))}
		for _, c := range append([]change{format}, changes...) {
			if err := tx.apply(c); err != nil {
				return err
			}
		}
		meta := boltTx.Bucket(metaBucket)
		return errors.Join(s.checkFormat(meta.Get(formatKey)), meta.Delete(journalSizeKey))
	})
}
