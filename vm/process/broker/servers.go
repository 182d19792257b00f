//go:build linux

package broker

import (
	"bytes"
	"errors"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// listener is a TCP server of the sandbox, which may have closed since.
type listener struct {
	at        netip.AddrPort
	dualStack bool
	inode     uint64
	// watch is an epoll set with the socket alone, which keeps it in sight without keeping it open.
	watch int
}

// takes reports whether the listener gets the connections to an address. While it does, no other socket can.
func (l listener) takes(to netip.AddrPort) bool {
	wildcard := l.at.Addr().IsUnspecified() && (l.dualStack || l.at.Addr().Is4() == to.Addr().Is4())
	return l.at == to || wildcard && l.at.Port() == to.Port()
}

// open reports whether the socket still listens. A closed one has left the set, and one that was shut down has hung up.
func (l listener) open() bool {
	hungUp, err := unix.EpollWait(l.watch, make([]unix.EpollEvent, 1), 0)
	set, _ := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(l.watch))
	return err == nil && hungUp == 0 && bytes.Contains(set, []byte("tfd:"))
}

// servers is the sandbox's listeners.
type servers struct {
	mu         sync.Mutex
	all        []listener
	pruneAt    int            // the number of them at which the closed ones are dropped
	connecting map[uint64]int // calls under way, by their socket's inode
}

func inodeOf(socket int) uint64 {
	var stat unix.Stat_t
	_ = unix.Fstat(socket, &stat) // the descriptor is the broker's own
	return stat.Ino
}

// exclude keeps a socket from counting until done is called. One that has
// connected would otherwise pass for the listener that it once was.
func (s *servers) exclude(socket int) (done func()) {
	inode := inodeOf(socket)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(func(l listener) bool { return l.inode == inode })
	if s.connecting == nil {
		s.connecting = map[uint64]int{}
	}
	s.connecting[inode]++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.connecting[inode]--; s.connecting[inode] == 0 {
			delete(s.connecting, inode)
		}
	}
}

// add takes a socket that has begun to listen, perhaps again and at another address.
func (s *servers) add(socket int) error {
	name, err := unix.Getsockname(socket)
	if err != nil {
		return err
	}
	only6, err := unix.GetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY)
	l := listener{at: addressOf(name), dualStack: err == nil && only6 == 0, inode: inodeOf(socket)}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.connecting[l.inode] > 0 {
		return unix.EINVAL
	}
	crowded := len(s.all) >= s.pruneAt
	s.drop(func(old listener) bool { return old.inode == l.inode || crowded && !old.open() })
	if crowded {
		s.pruneAt = 2*len(s.all) + 64
	}
	if l.watch, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return err
	}
	if err := unix.EpollCtl(l.watch, unix.EPOLL_CTL_ADD, socket, &unix.EpollEvent{}); err != nil {
		return errors.Join(err, unix.Close(l.watch))
	}
	s.all = append(s.all, l)
	return nil
}

// drop needs mu.
func (s *servers) drop(stale func(listener) bool) {
	s.all = slices.DeleteFunc(s.all, func(l listener) bool {
		if !stale(l) {
			return false
		}
		unix.Close(l.watch)
		return true
	})
}

// take reports whether a connection to an address would reach the sandbox itself.
func (s *servers) take(to netip.AddrPort) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(func(l listener) bool { return l.takes(to) && !l.open() })
	return slices.ContainsFunc(s.all, func(l listener) bool { return l.takes(to) })
}
