package wire

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

// recording is a peer that has said all that it will.
type recording struct {
	io.Reader
	bytes.Buffer
}

func (r *recording) Read(p []byte) (int, error) { return r.Reader.Read(p) }
func (*recording) Close() error                 { return nil }

func TestAWakeSurvivesTheWire(t *testing.T) {
	sent := NewWake()
	got, err := ReadWake(bytes.NewReader(sent.Bytes()))
	if err != nil || got.Marker != sent.Marker || got.Entropy != sent.Entropy || !got.Now.Equal(sent.Now) {
		t.Errorf("sent %v, got %v: %v", sent, got, err)
	}
}

func FuzzAlign(f *testing.F) {
	f.Add([]byte(greeting), []byte(greeting), false)
	f.Add(make([]byte, 4090), []byte{}, false)
	f.Add([]byte{}, make([]byte, 9000), true)
	f.Fuzz(func(t *testing.T, stale, fresh []byte, slowly bool) {
		wake := NewWake()
		peer := &recording{Reader: bytes.NewReader(bytes.Join([][]byte{stale, wake.Marker[:], fresh}, nil))}
		if slowly {
			peer.Reader = iotest.OneByteReader(peer.Reader)
		}
		rest, err := wake.AlignHost(peer)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := io.ReadAll(rest); !bytes.Equal(got, fresh) || !bytes.Equal(peer.Bytes(), wake.Marker[:]) {
			t.Errorf("read %q and sent %q", got, peer.Bytes())
		}
	})
}

func TestEndlessStaleBytesAreRefused(t *testing.T) {
	if _, err := NewWake().AlignHost(&recording{Reader: bytes.NewReader(make([]byte, 2*maxStale))}); err == nil || !strings.Contains(err.Error(), "new link") {
		t.Errorf("got %v", err)
	}
}
