package hostfs

import (
	"net"
	"os"
	"path/filepath"
)

// maxSocketPath is the longest address that macOS takes; Linux takes four bytes more.
const maxSocketPath = 103

// Listen listens on a unix socket at path, of any length, in place of any that is there.
// Closing the listener leaves the file.
func Listen(path string) (l *net.UnixListener, err error) {
	os.Remove(path)
	err = withShortPath(path, func(addr *net.UnixAddr) error {
		if l, err = net.ListenUnix("unix", addr); err == nil {
			l.SetUnlinkOnClose(false)
		}
		return err
	})
	return l, err
}

// Dial connects to the unix socket at path, of any length.
func Dial(path string) (c *net.UnixConn, err error) {
	err = withShortPath(path, func(addr *net.UnixAddr) error {
		c, err = net.DialUnix("unix", nil, addr)
		return err
	})
	return c, err
}

// withShortPath reaches a long path through a link that lasts for the call.
func withShortPath(path string, use func(*net.UnixAddr) error) error {
	if len(path) > maxSocketPath {
		dir, err := os.MkdirTemp("/tmp", "sandbox-mcp-") // a Mac's TMPDIR is long itself
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if err := os.Symlink(filepath.Dir(path), dir+"/d"); err != nil {
			return err
		}
		path = dir + "/d/" + filepath.Base(path)
	}
	return use(&net.UnixAddr{Net: "unix", Name: path})
}
