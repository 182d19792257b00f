package desktop

import (
	"context"
	"errors"
	"fmt"
	"image"
	"sync"
	"time"
	"unicode/utf8"

	"sandbox-mcp/tools"
	"sandbox-mcp/tools/toolsets/desktop/x11"
)

const (
	maxTyped   = 10000                  // characters
	focusDelay = 100 * time.Millisecond // for the window manager to follow the pointer
)

type inputInput struct {
	Action    string `arg:"action" enum:"click,double_click,move,drag,scroll,type,key"`
	X         *int   `arg:"x" default:"" about:"Where the pointer is by default. With type or key, it clicks there first"`
	Y         *int   `arg:"y" default:""`
	Text      string `arg:"text" default:"" about:"For type, any text. For key, keys such as: ctrl+a Delete Enter"`
	Button    string `arg:"button" default:"left" enum:"left,middle,right"`
	Direction string `arg:"direction" default:"down" enum:"up,down,left,right"`
	Amount    int    `arg:"amount" default:"3" max:"100" about:"Notches to scroll"`
	ToX       *int   `arg:"to_x" default:"" about:"Where a drag ends"`
	ToY       *int   `arg:"to_y" default:""`
	tools.Target
}

type inputOutput struct {
	Action string `json:"action"`
}

func (inputOutput) Text() string { return "Done. See the result with `screenshot`." }

// hands keeps calls that are sent together from mixing their keys.
var hands perSandbox[sync.Mutex]

func input(ctx context.Context, s *tools.Service, in inputInput) (inputOutput, error) {
	points, err := in.points()
	if err != nil {
		return inputOutput{}, err
	}
	chords, err := in.chords()
	if err != nil {
		return inputOutput{}, err
	}
	held := hands.of(s, in.Target)
	held.Lock()
	defer held.Unlock()
	defer noteRefusals(ctx, s, in.Target)
	return inputOutput{in.Action}, onScreen(ctx, s, in.Target, func(c *x11.Conn) error { return in.perform(c, points, chords) })
}

// points returns where the action starts, if that is given, and where a drag ends.
func (in inputInput) points() (points []image.Point, _ error) {
	switch {
	case in.Action == "drag" && (in.X == nil || in.Y == nil || in.ToX == nil || in.ToY == nil):
		return nil, errors.New("drag needs `x`, `y`, `to_x` and `to_y`")
	case in.Action == "drag":
		return []image.Point{{*in.X, *in.Y}, {*in.ToX, *in.ToY}}, nil
	case in.X != nil && in.Y != nil:
		return []image.Point{{*in.X, *in.Y}}, nil
	case in.X != nil || in.Y != nil || in.Action == "move":
		return nil, fmt.Errorf("%s needs both `x` and `y`", in.Action)
	}
	return nil, nil
}

func (in inputInput) chords() (chords []x11.Chord, err error) {
	switch {
	case in.Action != "type" && in.Action != "key":
		if in.Text != "" {
			err = fmt.Errorf("%s takes no `text`; that is for type and key", in.Action)
		}
		return nil, err
	case utf8.RuneCountInString(in.Text) > maxTyped:
		return nil, fmt.Errorf("`text` is over the limit of %d characters; send it in parts, or use `browser` with fill", maxTyped)
	case in.Action == "type":
		chords, err = x11.ParseText(in.Text)
	default:
		chords, err = x11.ParseKeys(in.Text)
	}
	if err == nil && len(chords) == 0 {
		err = fmt.Errorf("%s needs `text`", in.Action)
	}
	return chords, err
}

func (in inputInput) perform(c *x11.Conn, points []image.Point, chords []x11.Chord) error {
	for _, p := range points {
		if err := checkPoint(c, p); err != nil {
			return err
		}
	}
	if len(points) > 0 {
		if err := c.Move(points[0]); err != nil {
			return err
		}
	}
	button := map[string]x11.Button{"left": x11.Left, "middle": x11.Middle, "right": x11.Right}[in.Button]
	switch in.Action {
	case "click":
		return c.Click(button, 1)
	case "double_click":
		return c.Click(button, 2)
	case "drag":
		return c.Drag(button, points[0], points[1])
	case "scroll":
		return c.Click(map[string]x11.Button{"up": x11.WheelUp, "down": x11.WheelDown, "left": x11.WheelLeft, "right": x11.WheelRight}[in.Direction], in.Amount)
	case "type", "key":
		if len(points) > 0 {
			if err := c.Click(x11.Left, 1); err != nil {
				return err
			}
			time.Sleep(focusDelay)
		}
		return c.Press(chords)
	}
	return nil
}
