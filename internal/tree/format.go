package tree

import (
	"encoding/binary"
	"errors"
	"math"
)

// A stream is a run of records: four bytes of length, then an entry, whose
// first byte holds flags. A file's content may follow its record, and then one
// byte that says whether it was read whole.
const (
	hasContent = 1 << iota
)

const (
	contentWhole = iota
	contentVoid
)

const (
	maxReason = 200
	maxRecord = 4*MaxPath + 512
)

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

func appendState(b []byte, s State) []byte {
	b = binary.AppendUvarint(append(b, byte(s.Kind)), uint64(s.Mode))
	b = appendText(binary.AppendUvarint(b, uint64(s.Size)), s.Target)
	if s.Digest == (Digest{}) {
		return append(b, 0)
	}
	return append(append(b, byte(len(s.Digest))), s.Digest[:]...)
}

func appendRecord(b []byte, e *Entry, flags byte) []byte {
	start := len(b)
	b = appendState(appendText(append(b, 0, 0, 0, 0, flags), e.Path), e.State)
	b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(e.Time)), uint64(e.Stamp))
	b = append(appendText(b, e.Reason[:min(len(e.Reason), maxReason)]), byte(e.If))
	if e.If == IfUnchanged {
		b = binary.AppendUvarint(appendState(b, e.Base), uint64(e.BaseStamp))
	}
	binary.BigEndian.PutUint32(b[start:], uint32(len(b)-start-4))
	return b
}

var errMalformed = errors.New("the stream of files is malformed")

// fields takes a record apart. After the first fault it gives zeros.
type fields struct {
	rest []byte
	bad  bool
}

func (f *fields) number(most uint64) uint64 {
	n, size := binary.Uvarint(f.rest)
	if f.bad = f.bad || size <= 0 || n > most; f.bad {
		return 0
	}
	f.rest = f.rest[size:]
	return n
}

func (f *fields) bytes(most uint64) (b []byte) {
	n := int(f.number(most))
	if f.bad = f.bad || n > len(f.rest); !f.bad {
		b, f.rest = f.rest[:n], f.rest[n:]
	}
	return b
}

func (f *fields) state() (s State) {
	s.Kind, s.Mode = Kind(f.number(uint64(Omitted))), uint32(f.number(0o777))
	s.Size, s.Target = int64(f.number(math.MaxInt64)), string(f.bytes(MaxPath))
	copy(s.Digest[:], f.bytes(uint64(len(s.Digest))))
	return s
}

func parseRecord(record []byte) (e Entry, flags byte, _ error) {
	f := fields{rest: record}
	flags = byte(f.number(hasContent))
	e.Path, e.State = string(f.bytes(MaxPath)), f.state()
	e.Time, e.Stamp = int64(f.number(math.MaxUint64)), Stamp(f.number(math.MaxUint64))
	e.Reason, e.If = string(f.bytes(maxReason)), Condition(f.number(uint64(IfUnchanged)))
	if e.If == IfUnchanged {
		e.Base, e.BaseStamp = f.state(), Stamp(f.number(math.MaxUint64))
	}
	if f.bad || len(f.rest) > 0 || e.Kind != File && (flags != 0 || e.Size != 0) || e.Kind != Link && e.Target != "" {
		return Entry{}, 0, errMalformed
	}
	return e, flags, nil
}
