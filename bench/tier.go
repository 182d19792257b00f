package main

import (
	"errors"
	"fmt"
	"time"

	"sandbox-mcp/internal/testkit"
)

type args = testkit.Args

// A tier is an installation that rows share. It is made when first needed.
type tier struct {
	install func() (*testkit.Home, error)
	home    *testkit.Home
}

var (
	container = &tier{install: func() (*testkit.Home, error) { return warmHome("container", "host") }}
	vm        = &tier{install: installVM}
)

func installVM() (*testkit.Home, error) {
	if err := testkit.NeedVM(); err != nil {
		return nil, err
	}
	return warmDebianHome("vm")
}

func warmDebianHome(isolation string, env ...string) (*testkit.Home, error) {
	image, err := testkit.DebianImage()
	if err != nil {
		return nil, err
	}
	registry := testkit.NewRegistry("", "")
	defer registry.Close()
	reference, err := registry.Push("debian", image)
	if err != nil {
		return nil, err
	}
	return warmHome(isolation, reference, env...)
}

func warmHome(isolation, image string, env ...string) (*testkit.Home, error) {
	home, err := testkit.NewHome(testkit.Options{Config: testkit.Settings(isolation, image)})
	if err != nil {
		return nil, err
	}
	home = home.With(env...)
	if err := home.Warm(); err != nil {
		return nil, errors.Join(err, home.Close())
	}
	return home, nil
}

func (t *tier) close() error {
	if t.home == nil {
		return nil
	}
	return t.home.Close()
}

func (t *tier) project(env ...string) (_ *testkit.Home, err error) {
	if t.home == nil {
		if t.home, err = t.install(); err != nil {
			return nil, err
		}
	}
	return t.home.With(env...).NewProject()
}

// with returns a measure that gives work a new project and a server with the
// extra environment, and stops everything afterwards.
func (t *tier) with(work func(*client) (samples, error), env ...string) measure {
	return func() (samples, error) {
		home, err := t.project(env...)
		if err != nil {
			return nil, err
		}
		return serve(home, work)
	}
}

func serve(home *testkit.Home, work func(*client) (samples, error)) (samples, error) {
	raw, err := testkit.ConnectRaw(home.Command())
	if err != nil {
		return nil, err
	}
	s, err := work(&client{raw, home})
	return s, errors.Join(err, raw.Close(), home.Stop())
}

type client struct {
	*testkit.Raw
	home *testkit.Home
}

// call calls a tool that must succeed, as must any command that it runs.
func (c *client) call(tool string, a args) (*testkit.Result, error) {
	r, err := testkit.Succeeded(c.Call(tool, a))
	if err == nil && r.Exit() > 0 {
		return nil, fmt.Errorf("the command failed: %v", r)
	}
	return r, err
}

// repeat times n calls, each of which must return at least size bytes of text.
func (c *client) repeat(n int, tool string, a args, size int) (samples, error) {
	return timings(n, func() (time.Duration, error) {
		r, err := c.call(tool, a)
		if err != nil {
			return 0, err
		}
		if len(r.Text) < size {
			return 0, fmt.Errorf("want %d bytes, but %v", size, r)
		}
		return r.Elapsed, nil
	})
}
