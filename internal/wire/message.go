package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"

	"sandbox-mcp/internal/clip"
)

// A request or a reply is JSON. If it is bulky, a NUL follows, and then each of
// its large fields as a length and bytes, which nobody has to encode or scan.
type bulky interface {
	// bulk lists those fields. The caller may set them without changing a copy of the message.
	bulk() []*[]byte
}

func (r *SetupRequest) bulk() []*[]byte { return []*[]byte{&r.Certificates} }
func (r *ExecRequest) bulk() []*[]byte  { return []*[]byte{&r.Stdin} }
func (r *ExecResult) bulk() []*[]byte   { return append(bothEnds(&r.Stdout), bothEnds(&r.Stderr)...) }
func (r *JobResult) bulk() []*[]byte    { return bothEnds(&r.Output) }
func (r *ReadResult) bulk() []*[]byte   { return []*[]byte{&r.Content} }

func (f *Files) bulk() (fields []*[]byte) {
	*f = slices.Clone(*f)
	for i := range *f {
		fields = append(fields, &(*f)[i].Content)
	}
	return fields
}

func bothEnds(o *clip.Output) []*[]byte { return []*[]byte{&o.Head, &o.Tail} }

const lengthSize = 4

func encode[T any](message T) ([]byte, error) {
	b, ok := any(&message).(bulky)
	if !ok {
		return json.Marshal(message)
	}
	parts := [][]byte{nil, {0}}
	for _, field := range b.bulk() {
		parts = append(parts, binary.BigEndian.AppendUint32(nil, uint32(len(*field))), *field)
		*field = nil
	}
	var err error
	parts[0], err = json.Marshal(message)
	return bytes.Join(parts, nil), err
}

// textOf returns the JSON of an encoded message.
func textOf(encoded []byte) []byte {
	text, _, _ := bytes.Cut(encoded, []byte{0})
	return text
}

// decode returns a message whose large fields are parts of encoded.
func decode[T any](encoded []byte) (message T, _ error) {
	text, rest, hasBulk := bytes.Cut(encoded, []byte{0})
	if err := json.Unmarshal(text, &message); err != nil || !hasBulk {
		return message, err
	}
	if b, ok := any(&message).(bulky); ok {
		for _, field := range b.bulk() {
			if len(rest) < lengthSize || int64(binary.BigEndian.Uint32(rest)) > int64(len(rest)-lengthSize) {
				return message, errors.New("a field is cut short")
			}
			end := lengthSize + int(binary.BigEndian.Uint32(rest))
			if end > lengthSize {
				*field = rest[lengthSize:end:end]
			}
			rest = rest[end:]
		}
	}
	if len(rest) > 0 {
		return message, errors.New("bytes follow its last field")
	}
	return message, nil
}
