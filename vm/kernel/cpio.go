package kernel

import "fmt"

// File types, as Linux numbers them.
const (
	modeCharDevice = 0o020000
	modeDir        = 0o040000
	modeFile       = 0o100000
)

// cpio builds an archive in the "newc" format, which Linux describes in
// Documentation/driver-api/early-userspace/buffer-format.rst. Everything in it
// belongs to root and has no date.
type cpio struct {
	data    []byte
	entries int
}

type cpioEntry struct {
	name         string
	mode         int
	major, minor int // of a device
	data         []byte
}

func (c *cpio) add(e cpioEntry) {
	const uid, gid, links, mtime, diskMajor, diskMinor, checksum = 0, 0, 1, 0, 0, 0, 0
	c.entries++
	c.data = append(c.data, "070701"...)
	for _, field := range []int{
		c.entries, e.mode, uid, gid, links, mtime, len(e.data),
		diskMajor, diskMinor, e.major, e.minor, len(e.name) + 1, checksum,
	} {
		c.data = fmt.Appendf(c.data, "%08x", field)
	}
	c.appendPadded([]byte(e.name + "\x00"))
	c.appendPadded(e.data)
}

func (c *cpio) appendPadded(data []byte) {
	c.data = append(c.data, data...)
	for len(c.data)%4 != 0 {
		c.data = append(c.data, 0)
	}
}

// finish ends the archive and returns it.
func (c *cpio) finish() []byte {
	c.add(cpioEntry{name: "TRAILER!!!"})
	return c.data
}
