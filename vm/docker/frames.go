package docker

import (
	"encoding/binary"
	"io"
)

// stdout reads a container's standard output from the frames in which an engine mixes it with the rest.
type stdout struct {
	frames io.Reader
	stderr io.Writer
	header [8]byte // the stream, three zeros, and the length
	left   int64   // of the current frame of stdout
}

func (s *stdout) Read(p []byte) (int, error) {
	const stdoutFrame = 1
	for s.left == 0 {
		if _, err := io.ReadFull(s.frames, s.header[:]); err != nil {
			return 0, err
		}
		length := int64(binary.BigEndian.Uint32(s.header[4:]))
		if s.header[0] == stdoutFrame {
			s.left = length
		} else if _, err := io.CopyN(s.stderr, s.frames, length); err != nil {
			return 0, err
		}
	}
	n, err := s.frames.Read(p[:min(int64(len(p)), s.left)])
	s.left -= int64(n)
	return n, err
}
