package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	bolt "go.etcd.io/bbolt"
)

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
	return t.decode(key.bytes(), bucket.Get(key.bytes()))
}

func (t Table[R]) decode(key, stored []byte) (record R, _ error) {
	data, err := unseal(t.bucket, key, stored)
	if err == nil && json.Unmarshal(data, &record) != nil {
		err = fmt.Errorf("%w: %s %q does not decode", errDamaged, t.bucket, key)
	}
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
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return tx.apply(change{t.bucket, record.key().bytes(), data})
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
	return tx.apply(change{Table: t.bucket, Key: key.bytes()})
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
		record, err := t.decode(key, data)
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}
