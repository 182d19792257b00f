package x11

import (
	"errors"
	"slices"
	"time"
)

const (
	clientMessage = 33
	sentByClient  = 0x80 // a flag in an event's kind
)

// key is where a keysym is on the keyboard.
type key struct {
	code    byte
	shifted bool
}

// layout is the keyboard. A character that it lacks is put on a spare key for as long as it takes to type.
type layout struct {
	keys  map[Keysym]key
	spare []byte // unused, or holding such a character from before
}

func (c *Conn) readLayout() (layout, error) {
	count := int(c.maxKey-c.minKey) + 1
	head, body, err := c.call(opGetKeyboardMapping, uint32(c.minKey)|uint32(count)<<8)
	if err != nil {
		return layout{}, err
	}
	rowSize := 4 * int(head[1])
	if rowSize < 8 || len(body) != count*rowSize {
		return layout{}, errMalformed
	}
	l := layout{keys: map[Keysym]key{}}
	for i := range count {
		row, code := body[i*rowSize:][:rowSize], c.minKey+byte(i)
		plain, shifted := Keysym(order.Uint32(row)), Keysym(order.Uint32(row[4:]))
		if unused := slices.Max(row) == 0; unused || plain.needsSpareKey() {
			if code > 8 { // programs take the lowest code for no key
				l.spare = append(l.spare, code)
			}
			continue
		}
		for level, sym := range []Keysym{plain, shifted} {
			if _, known := l.keys[sym]; !known && !sym.needsSpareKey() {
				l.keys[sym] = key{code, level == 1}
			}
		}
	}
	return l, nil
}

// Press presses chords in turn, in the window that has the focus.
func (c *Conn) Press(chords []Chord) error {
	l, err := c.readLayout()
	for err == nil && len(chords) > 0 {
		chords, err = c.pressSome(l, chords)
	}
	return err
}

// pressSome presses as many chords as the spare keys suffice for, and returns the others.
func (c *Conn) pressSome(l layout, chords []Chord) (rest []Chord, _ error) {
	var lent []Keysym // on the spare key of the same index
	var events []event
	for rest = chords; len(rest) > 0; rest = rest[1:] {
		codes, needed, ok := l.codes(rest[0], lent)
		if !ok {
			break
		}
		lent = needed
		for _, code := range codes {
			events = append(events, event{kind: keyPress, detail: code})
		}
		for _, code := range slices.Backward(codes) {
			events = append(events, event{kind: keyRelease, detail: code})
		}
	}
	if len(rest) == len(chords) {
		return nil, errors.New("the keyboard has no spare key to type that with")
	}
	for i, sym := range lent {
		const levels = 2 // both, or the server takes a capital for its small letter
		c.send(opChangeKeyboardMapping, 1, uint32(l.spare[i])|levels<<8, uint32(sym), uint32(sym))
	}
	if err := c.fake(events...); err != nil || len(lent) == 0 {
		return rest, err
	}
	return rest, c.awaitProgram()
}

// codes returns the keys to hold for a chord, and lent with what that adds, unless the spare keys run out.
func (l layout) codes(chord Chord, lent []Keysym) (codes []byte, _ []Keysym, ok bool) {
	for _, sym := range chord {
		k, known := l.keys[sym]
		if !known {
			if !slices.Contains(lent, sym) {
				lent = append(lent, sym)
			}
			if len(lent) > len(l.spare) {
				return nil, nil, false
			}
			k.code = l.spare[slices.Index(lent, sym)]
		}
		if k.shifted && !slices.Contains(chord, shift) {
			codes = append(codes, l.keys[shift].code)
		}
		codes = append(codes, k.code)
	}
	return codes, lent, true
}

// awaitProgram waits until the active window's program has read its keys. It looks
// each up only then, so a spare key that changed sooner would type the wrong character.
// A program that answers _NET_WM_PING says when; another gets a moment.
func (c *Conn) awaitProgram() error {
	const moment, patience, poll = 200 * time.Millisecond, 10 * time.Second, 2 * time.Millisecond
	var active, protocols, ping uint32
	for name, atom := range map[string]*uint32{"_NET_ACTIVE_WINDOW": &active, "WM_PROTOCOLS": &protocols, "_NET_WM_PING": &ping} {
		head, _, err := c.call(opInternAtom, named(name)...)
		if err != nil {
			return err
		}
		*atom = head.word(8)
	}
	windows := c.property(c.root, active)
	if len(windows) == 0 || !slices.Contains(c.property(windows[0], protocols), ping) {
		time.Sleep(moment)
		return nil
	}
	const eventMask, substructureNotify, format = 1 << 11, 1 << 19, 32
	c.send(opChangeWindowAttributes, 0, c.root, eventMask, substructureNotify) // the answer goes to the root
	c.send(opSendEvent, 0, windows[0], 0, clientMessage|format<<8, windows[0], protocols, ping, 0, windows[0], 0, 0)
	c.lastClientEvent = packet{}
	for start := time.Now(); time.Since(start) < patience; time.Sleep(poll) {
		open := len(c.property(windows[0], protocols)) > 0 // this reads events too
		if c.lastClientEvent.word(12) == ping || !open {
			return c.sync()
		}
	}
	return errors.New("the active window has stopped reading keys, so only part of the text may have arrived; take a `screenshot`")
}

// property returns a window's list of atoms or windows, which is empty if the window has gone.
func (c *Conn) property(window, name uint32) (values []uint32) {
	const anyType, maxValues = 0, 64
	_, body, _ := c.call(opGetProperty, window, name, anyType, 0, maxValues)
	for word := range slices.Chunk(body, 4) {
		values = append(values, order.Uint32(word))
	}
	return values
}
