package x11

import (
	"bytes"
	"errors"
	"image"
	"io"
	"slices"
	"testing"
)

// script is a server that says the same whatever it is asked.
func script(replies []byte) io.ReadWriter {
	return struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(replies), io.Discard}
}

func greeting(width, height uint16) []byte {
	setup := make([]byte, 72)
	setup[26], setup[27], setup[32+38] = 8, 9, 24
	order.PutUint32(setup[32+20:], pair(int(width), int(height)))
	return append([]byte{1, 0, 11, 0, 0, 0, byte(len(setup) / 4), 0}, setup...)
}

func reply(detail byte, words uint32, body ...byte) []byte {
	head := packet{0: packetReply, 1: detail}
	order.PutUint32(head[4:], words)
	return append(head[:], body...)
}

func TestAServerCannotChooseHowMuchIsRead(t *testing.T) {
	if _, err := Open(script(greeting(MaxSide+1, 1))); err == nil {
		t.Error("a screen over the limit was accepted")
	}
	for name, use := range map[string]func(*Conn) error{
		"picture":  func(c *Conn) error { _, err := c.Capture(c.Screen); return err },
		"keyboard": func(c *Conn) error { return c.Press([]Chord{{'a'}}) },
	} {
		c, err := Open(script(slices.Concat(greeting(1, 1), reply(2, 1<<32-1))))
		if err != nil {
			t.Fatal(err)
		}
		if err := use(c); !errors.Is(err, errMalformed) {
			t.Errorf("%s of 16 GiB: got %v", name, err)
		}
	}
}

func FuzzServer(f *testing.F) {
	f.Add(slices.Concat(greeting(1, 1), reply(24, 1, 1, 2, 3, 0), reply(2, 4, make([]byte, 16)...), reply(0, 0)))
	f.Fuzz(func(t *testing.T, replies []byte) {
		c, err := Open(script(replies))
		if err != nil {
			return
		}
		region := image.Rect(0, 0, 1, 1)
		if shot, err := c.Capture(region); err == nil && (shot.Rect != region || !shot.Opaque()) {
			t.Errorf("got a picture of %v with pixels %v", shot.Rect, shot.Pix)
		}
		_ = c.Press([]Chord{{'A'}, {'é'}}) // it must only not panic
	})
}

func TestParseKeys(t *testing.T) {
	const ctrl, pageUp = 0xffe3, 0xff55
	got, err := ParseKeys("Ctrl+A B ctrl++ + Page_Up F2 é")
	want := []Chord{{ctrl, 'a'}, {'B'}, {ctrl, '+'}, {'+'}, {pageUp}, {f1 + 1}, {0xe9}}
	if err != nil || !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %x, %v; want %x", got, err, want)
	}
	for _, bad := range []string{"ctrl+", "f13", "hello", "\x01", "a+b+c+d+e+f"} {
		if got, err := ParseKeys(bad); err == nil {
			t.Errorf("%q gave %x", bad, got)
		}
	}
}
