//go:build linux

package boot

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/wire"
)

func openRandom() (*os.File, error) { return os.OpenFile("/dev/urandom", os.O_WRONLY, 0) }

// diverge gives a copy of a machine its own random numbers, and the time.
func diverge(random *os.File, wake wire.Wake) error {
	_, err := random.Write(wake.Entropy[:])
	now := unix.NsecToTimespec(wake.Now.UnixNano())
	return errors.Join(err, unix.IoctlSetInt(int(random.Fd()), unix.RNDRESEEDCRNG, 0), unix.ClockSettime(unix.CLOCK_REALTIME, &now))
}

// Trust adds a certificate authority to those that Configure wrote.
func Trust(certificate []byte) error {
	f, err := os.OpenFile(bundleFile, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(certificate)
	return errors.Join(err, f.Close())
}
