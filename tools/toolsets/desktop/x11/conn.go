// Package x11 speaks the little of the X protocol that it takes to read a screen
// and to work its mouse and keyboard. The server is hostile, so every length
// that it gives is bounded, which general libraries do not do. Start from Open.
package x11

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"io"
)

// MaxSide bounds the screen's width and height.
const MaxSide = 4096

// The core requests in use.
const (
	opChangeWindowAttributes = 2
	opInternAtom             = 16
	opGetProperty            = 20
	opSendEvent              = 25
	opGetInputFocus          = 43
	opGetImage               = 73
	opQueryExtension         = 98
	opChangeKeyboardMapping  = 100
	opGetKeyboardMapping     = 101
)

const (
	packetSize   = 32 // of an error, an event, or a reply's head
	packetError  = 0
	packetReply  = 1
	maxReplyBody = 256 << 10 // but for a picture
	maxEvents    = 1 << 16   // before one reply
)

var (
	order        = binary.LittleEndian
	errMalformed = errors.New("the X server sent a malformed reply")
)

type packet [packetSize]byte

func (p packet) word(offset int) uint32 { return order.Uint32(p[offset:]) }

// Conn is a connection to the first screen of an X server, for one goroutine.
// Closing the underlying stream ends it.
type Conn struct {
	// Screen is the screen's extent.
	Screen image.Rectangle

	r               *bufio.Reader
	w               *bufio.Writer // holds its first error until Flush
	root            uint32
	minKey, maxKey  byte
	xtest           byte // the extension's opcode, once known
	lastClientEvent packet
}

// Open shakes hands with a server that asks for no authorization.
func Open(stream io.ReadWriter) (*Conn, error) {
	c := &Conn{r: bufio.NewReader(stream), w: bufio.NewWriter(stream)}
	if _, err := stream.Write([]byte{'l', 0, 11, 0, 0, 0, 0, 0, 0, 0, 0, 0}); err != nil {
		return nil, err
	}
	var head [8]byte
	if _, err := io.ReadFull(c.r, head[:]); err != nil {
		return nil, err
	}
	setup := make([]byte, 4*int(order.Uint16(head[6:])))
	if _, err := io.ReadFull(c.r, setup); err != nil {
		return nil, err
	}
	if head[0] != 1 {
		return nil, fmt.Errorf("the X server refused the connection: %.200q", setup)
	}
	return c, c.readSetup(setup)
}

func (c *Conn) readSetup(setup []byte) error {
	const fixedSize, formatSize, screenSize = 32, 8, 40
	if len(setup) < fixedSize {
		return errMalformed
	}
	vendor, formats, bigEndian := int(order.Uint16(setup[16:])), int(setup[21]), setup[22] != 0
	c.minKey, c.maxKey = setup[26], setup[27]
	start := fixedSize + padded(vendor) + formats*formatSize
	if len(setup) < start+screenSize || c.minKey < 8 || c.maxKey < c.minKey {
		return errMalformed
	}
	screen := setup[start:]
	c.root = order.Uint32(screen)
	c.Screen = image.Rect(0, 0, int(order.Uint16(screen[20:])), int(order.Uint16(screen[22:])))
	if depth := screen[38]; depth != 24 || bigEndian || c.Screen.Empty() || max(c.Screen.Dx(), c.Screen.Dy()) > MaxSide {
		return fmt.Errorf("the screen is %dx%dx%d, and must have depth 24 and at most %d pixels a side", c.Screen.Dx(), c.Screen.Dy(), depth, MaxSide)
	}
	return nil
}

func padded(n int) int { return (n + 3) &^ 3 }

func pair(low, high int) uint32 { return uint32(uint16(low)) | uint32(uint16(high))<<16 }

// named is the words of a request that holds only a name.
func named(name string) []uint32 {
	text := make([]byte, padded(len(name)))
	copy(text, name)
	words := []uint32{pair(len(name), 0)}
	for ; len(text) > 0; text = text[4:] {
		words = append(words, order.Uint32(text))
	}
	return words
}

// send queues a request. A failure shows in the next reply.
func (c *Conn) send(op, detail byte, words ...uint32) {
	request := order.AppendUint16([]byte{op, detail}, uint16(1+len(words)))
	for _, word := range words {
		request = order.AppendUint32(request, word)
	}
	_, _ = c.w.Write(request)
}

// await returns the head of the next reply, and leaves its body to be read.
func (c *Conn) await() (head packet, bodySize int64, _ error) {
	if err := c.w.Flush(); err != nil {
		return head, 0, err
	}
	for range maxEvents {
		if _, err := io.ReadFull(c.r, head[:]); err != nil {
			return head, 0, err
		}
		switch head[0] {
		case packetError:
			return head, 0, fmt.Errorf("the X server answered request %d with error %d", head[10], head[1])
		case packetReply:
			return head, 4 * int64(head.word(4)), nil
		case clientMessage | sentByClient:
			c.lastClientEvent = head
		}
	}
	return head, 0, errMalformed
}

func (c *Conn) call(op byte, words ...uint32) (head packet, body []byte, _ error) {
	c.send(op, 0, words...)
	head, size, err := c.await()
	if err != nil {
		return head, nil, err
	}
	if size > maxReplyBody {
		return head, nil, errMalformed
	}
	body = make([]byte, size)
	_, err = io.ReadFull(c.r, body)
	return head, body, err
}

// sync returns once the server has carried out every request.
func (c *Conn) sync() error {
	_, _, err := c.call(opGetInputFocus)
	return err
}

// Capture returns the pixels of a part of the screen.
func (c *Conn) Capture(region image.Rectangle) (*image.RGBA, error) {
	const zPixmap, allPlanes = 2, 0xffffffff
	c.send(opGetImage, zPixmap, c.root, pair(region.Min.X, region.Min.Y), pair(region.Dx(), region.Dy()), allPlanes)
	_, size, err := c.await()
	if err != nil {
		return nil, err
	}
	shot := image.NewRGBA(image.Rectangle{Max: region.Size()})
	if size != int64(len(shot.Pix)) {
		return nil, errMalformed
	}
	if _, err := io.ReadFull(c.r, shot.Pix); err != nil {
		return nil, err
	}
	for p := shot.Pix; len(p) >= 4; p = p[4:] { // blue, green, red, unused
		p[0], p[2], p[3] = p[2], p[0], 0xff
	}
	return shot, nil
}
