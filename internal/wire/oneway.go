package wire

import (
	"context"
	"errors"
	"io"
)

// Send runs an operation that only reads its stream. It ends with ctx.
func (op StreamOp[Req, Res]) Send(ctx context.Context, c Caller, req Req, content io.Reader) error {
	s, err := op.Open(ctx, c, req)
	if err != nil {
		return err
	}
	defer s.Close()
	defer context.AfterFunc(ctx, func() { s.Close() })()
	source := &watchedReader{Reader: content}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if _, err := s.ReadFrom(source); err == nil {
			_ = s.CloseWrite() // a failure shows in the result
		} else if source.err != nil {
			s.Close()
		}
	}()
	_, err = s.Wait() // the peer may fail before it has read everything
	s.Close()
	<-sent
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if source.err != nil {
		return source.err
	}
	return err
}

// watchedReader tells a failure to read from a failure to send.
type watchedReader struct {
	io.Reader
	err error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

// Receive runs an operation that only writes its stream, which it gives to read. It ends with ctx.
func (op StreamOp[Req, Res]) Receive(ctx context.Context, c Caller, req Req, read func(io.Reader) error) (res Res, err error) {
	s, err := op.Open(ctx, c, req)
	if err != nil {
		return res, err
	}
	defer s.Close()
	defer context.AfterFunc(ctx, func() { s.Close() })()
	if err = read(s); err == nil {
		if left, _ := io.CopyN(io.Discard, s, maxReply); left == maxReply { // the result has any other failure
			return res, misbehaved("its stream goes on after the end")
		}
		res, err = op.Result(s)
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return res, err
}

// AtMost fails once r, which a guest writes, is longer than a disk of that size could make it.
func AtMost(r io.Reader, disk int64) io.Reader { return &boundedReader{r, disk} }

type boundedReader struct {
	io.Reader
	left int64
}

func (b *boundedReader) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if b.left -= int64(n); b.left < 0 {
		return 0, errors.New("the files add up to more than the setting `disk`, with sparse ones at their full length; remove some, or raise it")
	}
	return n, err
}
