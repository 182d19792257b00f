package build

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"path"
	"strconv"
	"strings"
	"time"

	"sandbox-mcp/internal/containerfile"
	"sandbox-mcp/internal/wire"
)

// source writes some files of a COPY or ADD, named as wire.BuildCopy takes them. It may be called twice.
type source func(*sourceWriter) error

// sourceWriter hashes sources, all but their times, and writes them to a tar if it has one.
type sourceWriter struct {
	ctx    context.Context
	hash   hash.Hash
	tar    *tar.Writer
	buffer []byte
	limit  int64 // of an archive's contents
}

func (w *sourceWriter) add(h *tar.Header, content io.Reader) error {
	_, _ = fmt.Fprintf(w.hash, "%q %c %o %d %d %d %q\n", h.Name, h.Typeflag, h.Mode, h.Uid, h.Gid, h.Size, h.Linkname) // never fails
	var to io.Writer = w.hash
	if err := context.Cause(w.ctx); err != nil {
		return err
	}
	if w.tar != nil {
		if err := w.tar.WriteHeader(h); err != nil {
			return err
		}
		to = io.MultiWriter(w.hash, w.tar)
	}
	if h.Typeflag != tar.TypeReg {
		return nil
	}
	copied, err := io.CopyBuffer(to, io.LimitReader(content, h.Size), w.buffer)
	if err == nil && copied < h.Size {
		err = fmt.Errorf("%.200q shrank while it was read; try again", h.Name)
	}
	return err
}

// writeSources returns the sources' hash. With a nil writer that is all it does.
func (b *Build) writeSources(ctx context.Context, to io.Writer, sources []source) (string, error) {
	w := &sourceWriter{ctx: ctx, limit: b.MaxLayer, hash: sha256.New(), buffer: make([]byte, 128<<10)}
	buffered := bufio.NewWriterSize(to, 128<<10)
	if to != nil {
		w.tar = tar.NewWriter(buffered)
	}
	for _, write := range sources {
		if err := write(w); err != nil {
			return "", err
		}
	}
	sum := fmt.Sprintf("%x", w.hash.Sum(nil))
	if to == nil {
		return sum, nil
	}
	return sum, errors.Join(w.tar.Close(), buffered.Flush())
}

func (s *stage) copy(ctx context.Context, in containerfile.Instruction) error {
	words := s.File.Words(in)
	target, err := s.target(in, words[len(words)-1])
	if err != nil {
		return err
	}
	if _, ok := in.Flags["from"]; ok {
		return s.copyFrom(ctx, in, words[:len(words)-1], target)
	}
	sources, err := s.findSources(ctx, in, words[:len(words)-1])
	if err != nil {
		return err
	}
	sum, err := s.writeSources(ctx, nil, sources)
	if err != nil {
		return err
	}
	return s.step(ctx, in, inputs{Target: &target, Sources: sum}, func(machine Machine, used *inputs) error {
		r, w := io.Pipe()
		written := make(chan struct{})
		go func() {
			defer close(written)
			var err error
			used.Sources, err = s.writeSources(ctx, w, sources) // a file may have changed since
			w.CloseWithError(err)
		}()
		err := wire.BuildCopy.Send(ctx, machine, target, r)
		r.Close()
		<-written
		return err
	})
}

func (s *stage) target(in containerfile.Instruction, destination string) (t wire.CopyTarget, err error) {
	words, err := s.expandAll([]string{destination, in.Flags["chown"], in.Flags["chmod"]})
	if err != nil {
		return t, err
	}
	destination, t.Path, t.Owner = words[0], s.absolute(words[0]), words[1]
	if base := path.Base(destination); strings.HasSuffix(destination, "/") || base == "." || base == ".." {
		t.Path += "/"
	}
	if words[2] != "" {
		mode, err := strconv.ParseUint(words[2], 8, 12)
		if err != nil {
			return t, fmt.Errorf("--chmod=%.40s is not supported; give an octal mode, such as 755", words[2])
		}
		t.Mode = new(int64(mode))
	}
	return t, nil
}

func (s *stage) findSources(ctx context.Context, in containerfile.Instruction, words []string) (sources []source, _ error) {
	heredocs := in.Heredocs
	for _, word := range words {
		if in.IsHeredoc(word) {
			text, err := s.File.ExpandHeredoc(heredocs[0], s.variables())
			if err != nil {
				return nil, err
			}
			h := tar.Header{Name: path.Base(heredocs[0].Name), Typeflag: tar.TypeReg, Mode: 0o644, Size: int64(len(text)), ModTime: time.Now()}
			sources, heredocs = append(sources, func(w *sourceWriter) error { return w.add(&h, strings.NewReader(text)) }), heredocs[1:]
			continue
		}
		name, err := s.expand(word)
		if err != nil {
			return nil, err
		}
		var found []source
		if strings.Contains(name, "://") || strings.HasPrefix(name, "git@") {
			found, err = s.download(ctx, in, name)
		} else if _, ok := in.Flags["checksum"]; ok {
			err = errors.New("--checksum is only for a URL")
		} else {
			found, err = s.Context.find(ctx, name, in.Name == "ADD")
		}
		if err != nil {
			return nil, err
		}
		sources = append(sources, found...)
	}
	if len(sources) == 0 {
		return nil, fmt.Errorf("nothing in the context matches %.200s", strings.Join(words, " "))
	}
	return sources, nil
}

func (s *stage) copyFrom(ctx context.Context, in containerfile.Instruction, words []string, target wire.CopyTarget) error {
	variables := maps.Clone(s.globals)
	maps.Copy(variables, s.variables())
	name, err1 := s.File.Expand(in.Flags["from"], variables)
	patterns, err2 := s.expandAll(words)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	from, err := s.source(ctx, name, s.index)
	if err != nil {
		return err
	}
	return s.step(ctx, in, inputs{Target: &target, Sources: fmt.Sprintf("%s %q", from.files(), patterns)}, func(machine Machine, _ *inputs) error {
		other, err := from.ready(ctx)
		if err != nil {
			return err
		}
		_, err = wire.BuildRead.Receive(ctx, other, patterns, func(files io.Reader) error {
			return wire.BuildCopy.Send(ctx, machine, target, wire.AtMost(files, s.MaxLayer))
		})
		return err
	})
}
