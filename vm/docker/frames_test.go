package docker

import (
	"bytes"
	"encoding/binary"
	"io"
	"testing"
	"testing/iotest"
)

func frame(stream byte, content []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{stream, 0, 0, 0}, uint32(len(content))), content...)
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte("out"), []byte("err"), []byte{1, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, 'x'})
	f.Add([]byte{}, []byte{}, []byte{2, 0, 0})
	f.Fuzz(func(t *testing.T, out, complaint, noise []byte) {
		var stderr bytes.Buffer
		frames := bytes.Join([][]byte{frame(1, out), frame(2, complaint), frame(1, out), noise}, nil)
		got, _ := io.ReadAll(&stdout{frames: iotest.HalfReader(bytes.NewReader(frames)), stderr: &stderr})
		if !bytes.HasPrefix(got, bytes.Repeat(out, 2)) || !bytes.HasPrefix(stderr.Bytes(), complaint) {
			t.Errorf("got stdout %q and stderr %q", got, stderr.Bytes())
		}
		if extra := len(got) + stderr.Len() - 2*len(out) - len(complaint); extra > len(noise) {
			t.Errorf("%d bytes of noise became %d", len(noise), extra)
		}
	})
}
