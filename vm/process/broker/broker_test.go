//go:build linux

package broker

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"
)

// These are the refusals that no test may try for real.

func sockaddr(to netip.AddrPort) []byte {
	if to.Addr().Is4() {
		return append(binary.BigEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, unix.AF_INET), to.Port()), to.Addr().AsSlice()...)
	}
	head := binary.BigEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, unix.AF_INET6), to.Port())
	return append(append(head, 0, 0, 0, 0), to.Addr().AsSlice()...)
}

func TestOnlyTheProxyIsReachedAtItsPort(t *testing.T) {
	b := &Broker{ProxyPort: 4000}
	for to, want := range map[string]error{
		"127.0.0.1:4000": nil, "0.0.0.0:4000": nil, "[::ffff:127.0.0.1]:4000": nil,
		"127.0.0.2:4000": unix.ECONNREFUSED, "[::1]:4000": unix.ECONNREFUSED, "[::]:4000": unix.ECONNREFUSED, "127.0.0.1:4001": unix.ECONNREFUSED,
		"192.0.2.1:4000": unix.ENETUNREACH, "[::ffff:192.0.2.1]:4000": unix.ENETUNREACH, "[2001:db8::1]:4000": unix.ENETUNREACH,
	} {
		if got := b.mayReach(parseAddress(sockaddr(netip.MustParseAddrPort(to)))); !errors.Is(got, want) {
			t.Errorf("%s: got %v, want %v", to, got, want)
		}
	}
}

func TestAListenerTakesOnlyItsOwnAddresses(t *testing.T) {
	for _, test := range []struct {
		at, to          string
		dualStack, want bool
	}{
		{"0.0.0.0:80", "127.0.0.1:80", false, true}, {"0.0.0.0:80", "[::1]:80", false, false}, {"0.0.0.0:80", "127.0.0.1:81", false, false},
		{"[::]:80", "127.0.0.1:80", true, true}, {"[::]:80", "127.0.0.1:80", false, false}, {"127.0.0.2:80", "127.0.0.1:80", false, false},
	} {
		if got := (listener{at: netip.MustParseAddrPort(test.at), dualStack: test.dualStack}).takes(netip.MustParseAddrPort(test.to)); got != test.want {
			t.Errorf("%+v: got %t", test, got)
		}
	}
}

// Once a server has gone, the host may take its port.
func TestAServerCountsOnlyWhileItListens(t *testing.T) {
	var s servers
	for name, end := range map[string]func(socket int) error{
		"closed":    func(socket int) error { return unix.Dup3(0, socket, 0) },
		"shut down": func(socket int) error { return unix.Shutdown(socket, unix.SHUT_RD) },
		"made a client": func(socket int) error {
			s.exclude(socket)()
			return nil
		},
	} {
		socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
		if err = errors.Join(err, unix.Bind(socket, &unix.SockaddrInet4{Addr: proxyAddr.As4()}), unix.Listen(socket, 1), s.add(socket)); err != nil {
			t.Fatal(err)
		}
		at := s.all[len(s.all)-1].at
		if !s.take(at) {
			t.Errorf("a server at %v does not count", at)
		}
		if err := end(socket); err != nil || s.take(at) {
			t.Errorf("a server that was %s still counts (%v)", name, err)
		}
		unix.Close(socket)
	}
}

func TestASignalToEveryProcessIsRefused(t *testing.T) {
	c := &call{notification: notification{number: unix.SYS_KILL, args: [6]uint64{1<<64 - 1, uint64(unix.SIGKILL)}}}
	if err := new(Broker).checkTarget(c); !errors.Is(err, unix.EPERM) {
		t.Errorf("got %v", err)
	}
}

func FuzzParseAddress(f *testing.F) {
	f.Add(sockaddr(netip.MustParseAddrPort("0.0.0.0:80")))
	f.Add(sockaddr(netip.MustParseAddrPort("[::ffff:0.0.0.0]:80")))
	f.Fuzz(func(t *testing.T, address []byte) {
		if len(address) < 2 { // checkConnection refuses it
			return
		}
		if judged := parseAddress(address); judged.Addr().IsUnspecified() || judged != parseAddress(address) {
			t.Errorf("%v was judged, but %x would be dialled", judged, address)
		}
	})
}
