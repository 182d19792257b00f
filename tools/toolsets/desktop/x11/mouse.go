package x11

import (
	"errors"
	"image"
)

// Button is a button of the mouse. The wheel's notches are clicks too.
type Button byte

// The buttons.
const (
	Left Button = iota + 1
	Middle
	Right
	WheelUp
	WheelDown
	WheelLeft
	WheelRight
)

// The kinds of event that XTEST fakes.
const (
	keyPress = iota + 2
	keyRelease
	buttonPress
	buttonRelease
	motion
)

// event is one of those, after a delay in milliseconds.
type event struct {
	kind, detail byte
	delay        uint32
	at           image.Point
}

// fake plays events as if they came from the devices, and returns when the server has.
func (c *Conn) fake(events ...event) error {
	if c.xtest == 0 {
		head, _, err := c.call(opQueryExtension, named("XTEST")...)
		if err != nil {
			return err
		}
		if c.xtest = head[9]; c.xtest == 0 {
			return errors.New("the X server lacks the XTEST extension")
		}
	}
	const fakeInput = 2
	for _, e := range events {
		c.send(c.xtest, fakeInput, uint32(e.kind)|uint32(e.detail)<<8, e.delay, 0, 0, 0, pair(e.at.X, e.at.Y), 0, 0)
	}
	return c.sync()
}

// Move puts the pointer at a point of the screen.
func (c *Conn) Move(to image.Point) error { return c.fake(event{kind: motion, at: to}) }

// Click clicks where the pointer is.
func (c *Conn) Click(b Button, times int) error {
	var events []event
	for range times {
		events = append(events, event{kind: buttonPress, detail: byte(b)}, event{kind: buttonRelease, detail: byte(b), delay: 2})
	}
	return c.fake(events...)
}

// Drag moves the pointer with a button held, in steps, since programs take a jump for no drag.
func (c *Conn) Drag(b Button, from, to image.Point) error {
	const steps, pause = 10, 20
	events := []event{{kind: motion, at: from}, {kind: buttonPress, detail: byte(b)}}
	for step := 1; step <= steps; step++ {
		events = append(events, event{kind: motion, delay: pause, at: from.Add(to.Sub(from).Mul(step).Div(steps))})
	}
	return c.fake(append(events, event{kind: buttonRelease, detail: byte(b), delay: 5 * pause})...)
}
