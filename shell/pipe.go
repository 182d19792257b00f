package shell

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
)

// Pipe passes what processes write to a sink, and goes on reading after it has
// been finished, so that a child left in the background never meets a closed pipe.
type Pipe struct {
	r   *os.File
	raw syscall.RawConn

	mu   sync.Mutex
	sink io.Writer
	kept bool // it stays open for the next writer when it has none
}

var readBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// NewPipe takes over r, which must be non-blocking, and closes it at its end.
func NewPipe(r *os.File, sink io.Writer) *Pipe { return (&Pipe{r: r, sink: sink}).start() }

// newFIFO makes a Pipe with a name, for one writer after another until it is finished.
func newFIFO(path string) (*Pipe, error) {
	_ = syscall.Unlink(path) // an earlier one, if there was one
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, err
	}
	r, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	_ = syscall.Fchmod(r, 0o666) // any user may reopen it as /dev/stdout; its folder guards the name
	return (&Pipe{r: os.NewFile(uintptr(r), path), sink: io.Discard, kept: true}).start(), nil
}

func (p *Pipe) start() *Pipe {
	p.raw, _ = p.r.SyscallConn() // fails only for a nil file
	go func() {
		defer p.r.Close()
		_ = p.raw.Read(func(fd uintptr) (done bool) {
			for {
				p.mu.Lock()
				n, open := p.pass(fd)
				done = !open && !p.kept
				p.mu.Unlock()
				if n == 0 {
					return done
				}
			}
		})
	}()
	return p
}

// pass moves one read's worth to the sink, and reports whether there may be more. It needs mu.
func (p *Pipe) pass(fd uintptr) (n int, open bool) {
	buffer := readBuffers.Get().(*[64 << 10]byte)
	defer readBuffers.Put(buffer)
	n, err := syscall.Read(int(fd), buffer[:])
	if n <= 0 {
		return 0, errors.Is(err, syscall.EAGAIN)
	}
	_, _ = p.sink.Write(buffer[:n]) // a failed sink must not block the writer
	return n, true
}

// drain needs mu.
func (p *Pipe) drain() (open bool) {
	const capacity = 1 << 20 // the most that a pipe holds

	_ = p.raw.Control(func(fd uintptr) { // fails once the pipe has ended
		for total, n := 0, 1; n > 0 && total < capacity; total += n {
			n, open = p.pass(fd)
		}
	})
	return open
}

// Flush passes on what has been written so far, and reports whether the pipe has a writer.
func (p *Pipe) Flush() (open bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.drain()
}

// Finish passes on what has been written so far, and drops the rest.
func (p *Pipe) Finish() {
	if p == nil {
		return
	}
	p.mu.Lock()
	open := p.drain()
	p.sink, p.kept = io.Discard, false
	p.mu.Unlock()
	if !open {
		p.r.Close()
	}
}

// attach gives a FIFO that has no writer a new sink.
func (p *Pipe) attach(sink io.Writer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sink = sink
}

// release ends one call's use of a FIFO. It returns the FIFO if the next call
// can have it to itself, and nil if a background child still does.
func (p *Pipe) release() *Pipe {
	if p == nil || p.Flush() {
		p.Finish()
		return nil
	}
	p.attach(io.Discard)
	return p
}
