// Package state is the bbolt file that servers and keepers share: which
// sandboxes, images and approvals exist. Start from Open. The file is open only during a
// transaction, so any number of processes take turns. A journal beside it holds
// the same records, from which a damaged file is rebuilt.
package state

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"syscall"

	bolt "go.etcd.io/bbolt"

	"sandbox-mcp/internal/hostfs"
)

// Format is the version of all that is stored under the state folder.
const Format = 1

var (
	metaBucket = []byte("meta")
	formatKey  = []byte("format")

	errDamaged = errors.New("the state file is damaged")
)

// Store is the state file.
type Store struct {
	path    string
	journal journal
	reserve reserve
}

// Open returns the store in dir. The file is made at the first Update.
func Open(dir string) *Store {
	name := filepath.Join(dir, "state")
	return &Store{path: name + ".db", journal: journal(name + ".journal"), reserve: reserve(name + ".reserve")}
}

// Tx is one transaction.
type Tx struct {
	bolt    *bolt.Tx // nil when reading a file that does not exist
	changes *[]change
}

// View reads. If it meets damage, read runs again on the rebuilt file.
func (s *Store) View(ctx context.Context, read func(Tx) error) error {
	if !hostfs.Exists(s.path) && !s.journal.exists() {
		return read(Tx{})
	}
	return s.transact(ctx, false, read)
}

// Check fails if the state cannot be read, as when it is a newer release's. Whatever
// changes the state folder without reading a record calls it first.
func (s *Store) Check(ctx context.Context) error { return s.View(ctx, func(Tx) error { return nil }) }

// Update writes, durably, or not at all if edit fails. Like View's, its function may run again.
func (s *Store) Update(ctx context.Context, edit func(Tx) error) error {
	return s.transact(ctx, true, edit)
}

func (s *Store) transact(ctx context.Context, write bool, work func(Tx) error) error {
	// bbolt would poll for its own lock every 50 ms.
	lock, err := hostfs.Lock(ctx, s.path+".lock")
	if err != nil {
		return fmt.Errorf("open the state: %w", err)
	}
	defer lock.Close()
	if err = s.attemptMending(ctx, write, work); s.reserve.spend(err) {
		err = s.attemptMending(ctx, write, work)
	}
	if write && err == nil {
		s.reserve.fill()
	}
	return err
}

func (s *Store) attemptMending(ctx context.Context, write bool, work func(Tx) error) (err error) {
	if !hostfs.Exists(s.path) {
		err = s.rebuild(ctx, nil)
	}
	if err == nil {
		err = s.attempt(write, work)
	}
	if errors.Is(err, errDamaged) {
		if err = s.rebuild(ctx, err); err == nil {
			err = s.attempt(write, work)
		}
	}
	return err
}

func (s *Store) attempt(write bool, work func(Tx) error) (err error) {
	// bbolt panics on a page that makes no sense, and faults on one that the file has lost.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errDamaged, cause)
		}
	}()
	db, err := bolt.Open(s.path, 0o600, &bolt.Options{ReadOnly: !write})
	if err != nil {
		return s.openError(err)
	}
	defer db.Close()
	boltTx, err := db.Begin(write)
	if err != nil {
		return err
	}
	defer func() { _ = boltTx.Rollback() }() // it fails after a commit
	meta := boltTx.Bucket(metaBucket)
	if meta == nil {
		return fmt.Errorf("%w: it names no format", errDamaged)
	}
	if err := s.checkFormat(meta.Get(formatKey)); err != nil {
		return err
	}
	tx := Tx{boltTx, new([]change)}
	if err := work(tx); err != nil || len(*tx.changes) == 0 {
		return err
	}
	if err := s.journal.record(tx); err != nil {
		return err
	}
	return boltTx.Commit()
}

// openError tells the file's faults from the host's. bbolt tries to initialise an empty file even to read it.
func (s *Store) openError(err error) error {
	var refused syscall.Errno
	if errors.As(err, &refused) && refused != syscall.EBADF {
		return fmt.Errorf("open %s: %w", s.path, err)
	}
	return fmt.Errorf("%w: %w", errDamaged, err)
}

func (s *Store) checkFormat(text []byte) error {
	switch found, _ := strconv.Atoi(string(text)); {
	case found > Format:
		return fmt.Errorf("%s has format %d, from a newer sandbox-mcp than this one, which reads format %d; upgrade sandbox-mcp", s.path, found, Format)
	case found < 1:
		return fmt.Errorf("%w: its format is %.20q", errDamaged, text)
	}
	return nil
}
