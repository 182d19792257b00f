//go:build linux

package broker

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The sandbox shares the host's loopback. It may connect to its proxy and to
// its own servers, and to nothing else there or anywhere.

var proxyAddr = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// pinToLoopback keeps a socket's packets on this machine, whatever address or
// route it has. Only a privileged process can undo that.
func pinToLoopback(socket int) error {
	const loopback = 1 // in every network namespace
	device, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX)
	if err != nil || device == loopback {
		return err
	}
	return unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, loopback)
}

func (b *Broker) listen(c *call) error {
	socket, err := c.descriptor()
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	name, err := unix.Getsockname(socket)
	if err != nil {
		return err
	}
	if local, ok := name.(*unix.SockaddrUnix); ok {
		if strings.HasPrefix(local.Name, "@") { // an abstract name, which a program of the host may look for
			return unix.EACCES
		}
		return unix.Listen(socket, c.int(1))
	}
	if !addressOf(name).IsValid() {
		return unix.EOPNOTSUPP
	}
	if err := pinToLoopback(socket); err != nil {
		return err
	}
	if err := unix.Listen(socket, c.int(1)); err != nil {
		return err
	}
	return b.servers.add(socket)
}

func addressOf(name unix.Sockaddr) netip.AddrPort {
	switch a := name.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(a.Addr).Unmap(), uint16(a.Port))
	}
	return netip.AddrPort{}
}

func (b *Broker) connect(c *call) {
	socket, address, err := b.checkConnection(c)
	if err != nil {
		c.finish(0, err)
		return
	}
	select {
	case b.dialling <- struct{}{}:
	default:
		unix.Close(socket)
		c.finish(0, unix.EAGAIN)
		return
	}
	go func() { // it waits while the server's queue is full
		err := b.dial(c, socket, address)
		unix.Close(socket)
		c.finish(0, err)
		<-b.dialling
	}()
}

// checkConnection returns copies of the call's socket and address, having judged the address if it is TCP's.
func (b *Broker) checkConnection(c *call) (socket int, address []byte, err error) {
	if size := c.int(2); size < 2 || size > unix.SizeofSockaddrAny+16 {
		return -1, nil, unix.EINVAL
	}
	address = make([]byte, c.int(2))
	if err := c.read(c.args[1], address); err != nil {
		return -1, nil, err
	}
	if socket, err = c.descriptor(); err != nil || familyOf(address) == unix.AF_UNIX {
		return socket, address, err
	}
	if err = b.mayReach(parseAddress(address)); err == nil {
		err = pinToLoopback(socket)
	}
	if err != nil {
		unix.Close(socket)
	}
	return socket, address, err
}

func familyOf(address []byte) uint16 { return binary.NativeEndian.Uint16(address) }

// parseAddress reads a sockaddr_in or sockaddr_in6. It makes "any address" the loopback that it stands for, in place.
func parseAddress(address []byte) netip.AddrPort {
	var raw []byte
	switch family := familyOf(address); {
	case family == unix.AF_INET && len(address) >= 8:
		raw = address[4:8]
	case family == unix.AF_INET6 && len(address) >= 24:
		raw = address[8:24]
	default:
		return netip.AddrPort{}
	}
	if addr, _ := netip.AddrFromSlice(raw); addr == netip.IPv6Unspecified() {
		copy(raw, netip.IPv6Loopback().AsSlice())
	} else if addr.Unmap().IsUnspecified() {
		copy(raw[len(raw)-4:], proxyAddr.AsSlice())
	}
	addr, _ := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(addr.Unmap(), binary.BigEndian.Uint16(address[2:]))
}

// mayReach answers for a port of the host as for a closed one, so that programs which wait for their server go on waiting.
func (b *Broker) mayReach(to netip.AddrPort) error {
	if !to.Addr().IsLoopback() {
		return unix.ENETUNREACH
	}
	if to == netip.AddrPortFrom(proxyAddr, uint16(b.ProxyPort)) || b.servers.take(to) {
		return nil
	}
	return unix.ECONNREFUSED
}

func (b *Broker) dial(c *call, socket int, address []byte) error {
	if familyOf(address) != unix.AF_UNIX {
		defer b.servers.exclude(socket)()
		if _, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(socket), uintptr(unsafe.Pointer(&address[0])), uintptr(len(address))); errno != 0 {
			return errno
		}
		return nil
	}
	path, _, _ := bytes.Cut(address[2:], []byte{0})
	if len(path) == 0 { // an abstract name
		return unix.ECONNREFUSED
	}
	return b.withOwn(c, unix.AT_FDCWD, string(path), 0, func(fd int) error {
		return unix.Connect(socket, &unix.SockaddrUnix{Name: fdPath(fd)})
	})
}
