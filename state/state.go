// Package state is the bbolt file that servers and keepers share: which
// sandboxes, images and approvals exist. Start from Open. The file is open only during a
// transaction, so any number of processes take turns.
package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	bolt "go.etcd.io/bbolt"

	"sandbox-mcp/internal/hostfs"
)

// Format is the version of all that is stored under the state folder.
const Format = 1

var (
	metaBucket = []byte("meta")
	formatKey  = []byte("format")
)

// Store is the state file.
type Store struct{ path string }

// Open returns the store in dir. The file is made at the first Update.
func Open(dir string) *Store { return &Store{path: filepath.Join(dir, "state.db")} }

// Tx is one transaction.
type Tx struct{ bolt *bolt.Tx } // nil when reading a file that does not exist

// View reads.
func (s *Store) View(ctx context.Context, read func(Tx) error) error {
	if !hostfs.Exists(s.path) {
		return read(Tx{})
	}
	return s.transact(ctx, false, read)
}

// Update writes, durably, or not at all if change fails.
func (s *Store) Update(ctx context.Context, change func(Tx) error) error {
	return s.transact(ctx, true, change)
}

func (s *Store) transact(ctx context.Context, write bool, work func(Tx) error) error {
	// bbolt would poll for its own lock every 50 ms.
	lock, err := hostfs.Lock(ctx, s.path+".lock")
	if err != nil {
		return fmt.Errorf("open the state: %w", err)
	}
	defer lock.Close()
	db, err := bolt.Open(s.path, 0o600, &bolt.Options{NoFreelistSync: true})
	if err != nil {
		return fmt.Errorf("open %s: %w", s.path, err)
	}
	defer db.Close()
	run := db.View
	if write {
		run = db.Update
	}
	return run(func(tx *bolt.Tx) error {
		if err := s.checkFormat(tx); err != nil {
			return err
		}
		return work(Tx{tx})
	})
}

func (s *Store) checkFormat(tx *bolt.Tx) error {
	if meta := tx.Bucket(metaBucket); meta != nil {
		if found := string(meta.Get(formatKey)); found != strconv.Itoa(Format) {
			return fmt.Errorf("%s has format %s, from a newer sandbox-mcp than this one, which reads format %d; upgrade sandbox-mcp", s.path, found, Format)
		}
		return nil
	}
	if !tx.Writable() {
		return nil
	}
	hostfs.ExcludeFromBackups(filepath.Dir(s.path))
	meta, err := tx.CreateBucket(metaBucket)
	if err != nil {
		return err
	}
	return meta.Put(formatKey, []byte(strconv.Itoa(Format)))
}

// Key names a record within a project directory.
type Key struct {
	Project string `json:"project"`
	Name    string `json:"name"`
}

func (k Key) key() Key      { return k }
func (k Key) bytes() []byte { return []byte(k.Project + "\x00" + k.Name) }

// ErrNotFound is returned by Get when there is no such record.
var ErrNotFound = errors.New("not found")

// Table is the records of one kind, stored as JSON.
type Table[R interface{ key() Key }] struct{ bucket string }

func (t Table[R]) in(tx Tx) *bolt.Bucket {
	if tx.bolt == nil {
		return nil
	}
	return tx.bolt.Bucket([]byte(t.bucket))
}

// Get returns one record.
func (t Table[R]) Get(tx Tx, key Key) (record R, err error) {
	bucket := t.in(tx)
	if bucket == nil || bucket.Get(key.bytes()) == nil {
		return record, ErrNotFound
	}
	err = json.Unmarshal(bucket.Get(key.bytes()), &record)
	return record, err
}

// Read is Get in a transaction of its own.
func (t Table[R]) Read(ctx context.Context, s *Store, key Key) (record R, err error) {
	err = s.View(ctx, func(tx Tx) (err error) {
		record, err = t.Get(tx, key)
		return err
	})
	return record, err
}

// Put adds or replaces a record.
func (t Table[R]) Put(tx Tx, record R) error {
	bucket, err := tx.bolt.CreateBucketIfNotExists([]byte(t.bucket))
	if err != nil {
		return err
	}
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return bucket.Put(record.key().bytes(), data)
}

// Write is Put in a transaction of its own.
func (t Table[R]) Write(ctx context.Context, s *Store, record R) error {
	return s.Update(ctx, func(tx Tx) error { return t.Put(tx, record) })
}

// Change edits a record in a transaction of its own.
func (t Table[R]) Change(ctx context.Context, s *Store, key Key, edit func(*R)) error {
	return s.Update(ctx, func(tx Tx) error {
		record, err := t.Get(tx, key)
		if err != nil {
			return err
		}
		edit(&record)
		return t.Put(tx, record)
	})
}

// Delete removes a record in a transaction of its own, or returns ErrNotFound.
func (t Table[R]) Delete(ctx context.Context, s *Store, key Key) error {
	return s.Update(ctx, func(tx Tx) error {
		if _, err := t.Get(tx, key); err != nil {
			return err
		}
		return t.Remove(tx, key)
	})
}

// Remove removes a record, if there is one.
func (t Table[R]) Remove(tx Tx, key Key) error {
	if bucket := t.in(tx); bucket != nil {
		return bucket.Delete(key.bytes())
	}
	return nil
}

// List is All in a transaction of its own.
func (t Table[R]) List(ctx context.Context, s *Store, project string) (records []R, err error) {
	err = s.View(ctx, func(tx Tx) (err error) {
		records, err = t.All(tx, project)
		return err
	})
	return records, err
}

// All returns a project's records by name, or every project's if project is empty.
func (t Table[R]) All(tx Tx, project string) (records []R, _ error) {
	bucket := t.in(tx)
	if bucket == nil {
		return nil, nil
	}
	prefix := ""
	if project != "" {
		prefix = project + "\x00"
	}
	cursor := bucket.Cursor()
	for key, data := cursor.Seek([]byte(prefix)); key != nil && strings.HasPrefix(string(key), prefix); key, data = cursor.Next() {
		var record R
		if err := json.Unmarshal(data, &record); err != nil {
			return nil, fmt.Errorf("read %s %q: %w", t.bucket, key, err)
		}
		records = append(records, record)
	}
	return records, nil
}
