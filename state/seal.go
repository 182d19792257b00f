package state

import (
	"encoding/binary"
	"fmt"
	"hash/adler32"
	"slices"
)

// bbolt checks none of its data pages, and one changed letter in an id or a
// digest would have a sandbox's files taken for garbage. So a record is stored
// with a checksum after it. The table "meta" has none, so that any release can read the format.

const checksumSize = 4

// checksum is Adler-32, which unlike a CRC has no tables for each new process to make.
func checksum(table string, key, record []byte) uint32 {
	return adler32.Checksum(slices.Concat([]byte(table), key, record))
}

func seal(c change) []byte {
	if c.Table == string(metaBucket) {
		return c.Record
	}
	return binary.BigEndian.AppendUint32(slices.Clip(c.Record), checksum(c.Table, c.Key, c.Record))
}

func unseal(table string, key, stored []byte) (record []byte, _ error) {
	if table == string(metaBucket) {
		return stored, nil
	}
	end := len(stored) - checksumSize
	if end < 0 || binary.BigEndian.Uint32(stored[end:]) != checksum(table, key, stored[:end]) {
		return nil, fmt.Errorf("%w: %s %q does not match its checksum", errDamaged, table, key)
	}
	return stored[:end], nil
}
