package main

import (
	"fmt"
	"strings"
	"sync"
	"time"
)

func desktopRows() []row {
	var imported samples
	// One sandbox gives both, since installing a desktop is slow.
	shots := sync.OnceValues(container.with(func(c *client) (_ samples, err error) {
		if err := desktopShowPage(c); err != nil {
			return nil, err
		}
		imported, err = timings(30, func() (time.Duration, error) {
			r, err := c.call("exec", args{"command": "DISPLAY=:77 import -silent -window root /dev/shm/shot.png"})
			if err != nil {
				return 0, err
			}
			return time.Duration(*r.DurationMS * float64(time.Millisecond)), nil
		})
		if err != nil {
			return nil, err
		}
		return c.repeat(30, "screenshot", args{}, len("1280x800"))
	}, "SANDBOX_MCP_TOOLSETS=core,desktop", "SANDBOX_MCP_REPLY_WITHIN=20m"))
	baseline := func() (samples, error) {
		_, err := shots()
		return imported, err
	}
	return []row{{"`screenshot` of a page of text, container, against ImageMagick's `import`", "ms", shots, baseline, 2}}
}

func desktopShowPage(c *client) error {
	if _, err := c.call("install", args{"packages": "xvfb openbox chromium fonts-liberation imagemagick"}); err != nil {
		return err
	}
	var page strings.Builder
	for n := range 3000 {
		fmt.Fprintf(&page, "<a href=#>%x</a> and %d ", n*n, n)
	}
	_, err := c.call("browser", args{"action": "open", "url": "data:text/html," + strings.ReplaceAll(page.String(), "#", "%23")})
	return err
}
