//go:build linux

package shell

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Pipe passes what processes write to a sink, and goes on reading after it has
// been finished, so that a child left in the background never meets a closed pipe.
type Pipe struct {
	r   *os.File
	raw syscall.RawConn
	eof chan struct{}

	mu   sync.Mutex
	sink io.Writer
}

var readBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// NewPipe takes over r, which must be non-blocking, and closes it at its end.
func NewPipe(r *os.File, sink io.Writer) *Pipe {
	raw, _ := r.SyscallConn() // fails only for a nil file
	p := &Pipe{r: r, raw: raw, sink: sink, eof: make(chan struct{})}
	go func() {
		defer close(p.eof)
		defer r.Close()
		_ = raw.Read(func(fd uintptr) (done bool) {
			for {
				p.mu.Lock()
				n, err := p.pass(fd)
				p.mu.Unlock()
				if n == 0 {
					return hungUp(fd)
				}
				if n < 0 {
					return !errors.Is(err, syscall.EAGAIN)
				}
			}
		})
	}()
	return p
}

// pass moves one read's worth to the sink. It needs mu.
func (p *Pipe) pass(fd uintptr) (int, error) {
	buffer := readBuffers.Get().(*[64 << 10]byte)
	defer readBuffers.Put(buffer)
	n, err := syscall.Read(int(fd), buffer[:])
	if n > 0 {
		_, _ = p.sink.Write(buffer[:n]) // a failed sink must not block the writer
	}
	return n, err
}

// hungUp tells a FIFO whose writers have gone from one that has had none yet; both read as ended.
func hungUp(fd uintptr) bool {
	fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	_, _ = unix.Poll(fds, 0) // on failure it is looked at again at the next event
	return fds[0].Revents == unix.POLLHUP
}

// drain passes on what has been written so far, and reports whether the pipe
// still has a writer. It needs mu.
func (p *Pipe) drain() (open bool) {
	const capacity = 1 << 20             // the most that a pipe holds
	_ = p.raw.Control(func(fd uintptr) { // fails once the pipe has ended
		n := 1
		for total := 0; n > 0 && total < capacity; total += n {
			n, _ = p.pass(fd)
		}
		open = n != 0
	})
	return open
}

// Flush passes on what has been written so far.
func (p *Pipe) Flush() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drain()
}

// Finish passes on what has been written so far, and drops the rest.
func (p *Pipe) Finish() {
	if p == nil {
		return
	}
	p.mu.Lock()
	open := p.drain()
	p.sink = io.Discard
	p.mu.Unlock()
	if !open {
		p.r.Close()
	}
}

// attach gives an unused pipe its sink.
func (p *Pipe) attach(sink io.Writer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sink = sink
}

// Ended is closed when every writer has gone and all was passed on.
func (p *Pipe) Ended() <-chan struct{} { return p.eof }

// newFIFO makes a Pipe with a name.
func newFIFO(path string) (*Pipe, error) {
	_ = syscall.Unlink(path) // the last call's, if there was one
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, err
	}
	r, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	_ = syscall.Fchmod(r, 0o666) // any user may reopen it as /dev/stdout; its folder guards the name
	return NewPipe(os.NewFile(uintptr(r), path), io.Discard), nil
}
