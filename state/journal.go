package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"strconv"

	bolt "go.etcd.io/bbolt"

	"sandbox-mcp/internal/hostfs"
)

// change is a line of the journal. It is a stored format.
type change struct {
	Table  string          `json:"table"`
	Key    []byte          `json:"key"`
	Record json.RawMessage `json:"record,omitempty"` // none for a removal
}

func (tx Tx) apply(c change) error {
	bucket, err := tx.bolt.CreateBucketIfNotExists([]byte(c.Table))
	if err != nil {
		return err
	}
	if *tx.changes = append(*tx.changes, c); c.Record == nil {
		return bucket.Delete(c.Key)
	}
	return bucket.Put(c.Key, seal(c))
}

// journal is the path of a file of changes that, replayed, give the state.
// Appends are not synced: the state file is the durable copy, and knows how
// long the journal should be.
type journal string

var journalSizeKey = []byte("journal")

func (j journal) exists() bool { return hostfs.Exists(string(j)) }

// record adds a transaction's changes, before it commits. A journal that has
// another length than the last commit left, or has grown long, is written anew.
func (j journal) record(tx Tx) error {
	meta := tx.bolt.Bucket(metaBucket)
	size, _ := strconv.ParseInt(string(meta.Get(journalSizeKey)), 10, 64)
	var text []byte
	info, err := os.Stat(string(j))
	if err == nil && size > 0 && info.Size() == size && size < 8*tx.bolt.Size() {
		text = lines(*tx.changes)
		err = j.append(text)
	} else {
		size = 0
		text, err = j.rewrite(tx)
	}
	if err != nil {
		return err
	}
	return meta.Put(journalSizeKey, strconv.AppendInt(nil, size+int64(len(text)), 10))
}

func (j journal) append(text []byte) error {
	f, err := os.OpenFile(string(j), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	return errors.Join(err, f.Close())
}

// rewrite replaces the journal with the changes that make the whole state, unless that is damaged.
func (j journal) rewrite(tx Tx) (text []byte, _ error) {
	var changes []change
	err := tx.bolt.ForEach(func(table []byte, bucket *bolt.Bucket) error {
		return bucket.ForEach(func(key, stored []byte) error {
			record, err := unseal(string(table), key, stored)
			changes = append(changes, change{string(table), key, record})
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	text = lines(changes)
	return text, hostfs.WriteFile(string(j), text)
}

func lines(changes []change) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	for _, c := range changes {
		_ = encoder.Encode(c) // a record that is not JSON is of no use to a rebuild
	}
	return text.Bytes()
}

// read returns the changes, without any line that a crash cut short.
func (j journal) read() (changes []change, _ error) {
	text, err := os.ReadFile(string(j))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for line := range bytes.Lines(text) {
		var c change
		if json.Unmarshal(line, &c) == nil && c.Table != "" && len(c.Key) > 0 {
			changes = append(changes, c)
		}
	}
	return changes, nil
}
