package desktop

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"image/png"
	"time"

	"sandbox-mcp/internal/picture"
	"sandbox-mcp/tools"
	"sandbox-mcp/tools/toolsets/desktop/x11"
)

const screenPatience = 2 * time.Minute

// onScreen runs work with a connection to the sandbox's screen.
func onScreen(ctx context.Context, s *tools.Service, in tools.Target, work func(*x11.Conn) error) error {
	stream, err := screen.ensure(ctx, s, in.Sandbox)
	if err != nil {
		return err
	}
	defer stream.Close()
	ctx, cancel := context.WithTimeoutCause(ctx, screenPatience, screen.explain(errors.New("the screen does not answer")))
	defer cancel()
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	conn, err := x11.Open(stream)
	if err != nil {
		err = screen.explain(err)
	} else {
		err = work(conn)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

func checkPoint(c *x11.Conn, p image.Point) error {
	if !p.In(c.Screen) {
		return fmt.Errorf("%v is outside the screen, which is %dx%d", p, c.Screen.Dx(), c.Screen.Dy())
	}
	return nil
}

type screenshotInput struct {
	X      int `arg:"x" default:"" max:"65535"`
	Y      int `arg:"y" default:"" max:"65535"`
	Width  int `arg:"width" default:"" max:"65535" about:"To the screen's edge by default"`
	Height int `arg:"height" default:"" max:"65535"`
	tools.Target
}

func screenshot(ctx context.Context, s *tools.Service, in screenshotInput) (out tools.Unstructured, err error) {
	err = onScreen(ctx, s, in.Target, func(c *x11.Conn) error {
		corner := image.Pt(in.X, in.Y)
		if err := checkPoint(c, corner); err != nil {
			return err
		}
		size := image.Pt(cmp.Or(in.Width, x11.MaxSide), cmp.Or(in.Height, x11.MaxSide))
		region := image.Rectangle{Min: corner, Max: corner.Add(size)}.Intersect(c.Screen)
		shot, err := c.Capture(region)
		if err != nil {
			return err
		}
		var encoded bytes.Buffer
		if err := (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&encoded, shot); err != nil {
			return err
		}
		if out.Picture, err = picture.Fit(encoded.Bytes()); err != nil {
			return err
		}
		if out.Content = fmt.Sprintf("The screen: %v.", out.Picture); region != c.Screen {
			out.Content = fmt.Sprintf("The screen of %dx%d, from %v: %v.", c.Screen.Dx(), c.Screen.Dy(), corner, out.Picture)
		}
		return nil
	})
	return out, err
}
