package wire

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"sandbox-mcp/internal/clip"
)

// Answer reads what is asked for from an open file of that size.
func (req ReadRequest) Answer(ctx context.Context, file io.Reader, size int64) (res ReadResult, err error) {
	r := bufio.NewReaderSize(file, int(max(4096, min(size+1, 256<<10))))
	if start, _ := r.Peek(64); isPicture(start) {
		res.Picture = true
		res.Content, err = ReadWhole(r, size)
	} else {
		res, err = readLines(ctx, r, req)
	}
	res.Size = size
	return res, err
}

func isPicture(start []byte) bool {
	if _, binary := clip.Clean(start); !binary {
		return false
	}
	for _, magic := range []string{"\x89PNG\r\n\x1a\n", "\xff\xd8\xff", "GIF87a", "GIF89a"} {
		if bytes.HasPrefix(start, []byte(magic)) {
			return true
		}
	}
	return len(start) >= 12 && string(start[:4]) == "RIFF" && string(start[8:12]) == "WEBP"
}

// ReadWhole reads a file of that size, unless it is over MaxFileSize.
func ReadWhole(r io.Reader, size int64) ([]byte, error) {
	if size > MaxFileSize {
		return nil, fmt.Errorf("it is %d bytes, over the limit of %d MiB; work on it with `exec`", size, MaxFileSize>>20)
	}
	content := make([]byte, size)
	_, err := io.ReadFull(r, content)
	return content, err
}

// readLines stops at the last whole line that fits, or within a line that is too long by itself.
func readLines(ctx context.Context, r *bufio.Reader, req ReadRequest) (res ReadResult, _ error) {
	for skip := req.Offset; req.Limit == 0 || res.Lines < req.Limit; {
		part, err := r.ReadSlice('\n')
		switch {
		case skip == 0:
			res.Content = append(res.Content, part...)
		case err == nil:
			skip--
		}
		if len(res.Content) > req.MaxOutput {
			res.Content, res.Cut = clip.TrimEnd(res.Content[:req.MaxOutput]), true
			if res.Lines > 0 {
				res.Content = res.Content[:bytes.LastIndexByte(res.Content, '\n')+1]
			}
			return res, nil
		}
		switch {
		case err == nil && len(res.Content) > 0:
			res.Lines++
		case errors.Is(err, io.EOF):
			return res, nil
		case errors.Is(err, bufio.ErrBufferFull):
			if ctx.Err() != nil {
				return res, ctx.Err()
			}
		case err != nil:
			return res, err
		}
	}
	return res, nil
}
