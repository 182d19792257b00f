// Package blank holds an empty ext4 file system, as the few blocks of it that
// are not all zeros.
package blank

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/binary"
	"errors"
	"io"
)

//go:generate go run ./mkblank ext4.gz

// The sizes of the file system and of its blocks, in bytes.
const (
	Size      = 256 << 20
	BlockSize = 4096
)

// packed is a gzip stream of blocks, each after its offset as a big-endian
// 64-bit number.
//
//go:embed ext4.gz
var packed []byte

// Write writes the file system to a disk that reads as zeros.
func Write(disk io.WriterAt) error {
	blocks, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	for record := make([]byte, 8+BlockSize); ; {
		if _, err := io.ReadFull(blocks, record); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if _, err := disk.WriteAt(record[8:], int64(binary.BigEndian.Uint64(record))); err != nil {
			return err
		}
	}
}

// Pack returns the form in which the file system image is embedded.
func Pack(image []byte) ([]byte, error) {
	var out bytes.Buffer
	blocks := gzip.NewWriter(&out)
	zeros := make([]byte, BlockSize)
	for offset := 0; offset < len(image); offset += BlockSize {
		if block := image[offset : offset+BlockSize]; !bytes.Equal(block, zeros) {
			if _, err := blocks.Write(append(binary.BigEndian.AppendUint64(nil, uint64(offset)), block...)); err != nil {
				return nil, err
			}
		}
	}
	err := blocks.Close()
	return out.Bytes(), err
}
