package build

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"sandbox-mcp/internal/containerfile"
	"sandbox-mcp/internal/image"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/wire"
)

// stage is an image in the making.
type stage struct {
	*Build
	index  int
	base   *image.Image
	added  []image.Layer // over the base's Layers
	config v1.Config
	args   map[string]string
	hasCmd bool // of its own, which ENTRYPOINT leaves alone

	machine Machine
	applied int // of added, how many the machine has
}

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func (b *Build) fromImage(ctx context.Context, ref string, index int) (*stage, error) {
	base, err := b.Host.Resolve(ctx, ref)
	if err != nil {
		return nil, err
	}
	s := &stage{Build: b, index: index, base: base, added: slices.Clone(base.Seed), config: *base.DeepCopy(), args: map[string]string{}}
	if _, ok := s.variables()["PATH"]; !ok {
		s.setEnv("PATH", defaultPath)
	}
	return s, nil
}

func (s *stage) fork(index int) *stage {
	return &stage{Build: s.Build, index: index, base: s.base, added: slices.Clone(s.added), config: *s.config.DeepCopy(), args: maps.Clone(s.args)}
}

func (s *stage) image() image.Image {
	img := image.Image{Arch: s.base.Arch, Config: s.config, OnHost: s.base.OnHost}
	if img.OnHost {
		img.Seed = s.added
	} else {
		img.Layers = slices.Concat(s.base.Layers, s.added)
	}
	return img
}

// files identifies the stage's files as they are now.
func (s *stage) files() string {
	return fmt.Sprint(s.base.OnHost, " ", image.ChainID(slices.Concat(s.base.Layers, s.added)))
}

// variables is what words expand to and commands get. ENV wins over ARG.
func (s *stage) variables() map[string]string {
	variables := maps.Clone(s.args)
	for _, variable := range s.config.Env {
		name, value, _ := strings.Cut(variable, "=")
		variables[name] = value
	}
	return variables
}

func (s *stage) expand(word string) (string, error) { return s.File.Expand(word, s.variables()) }

func (s *stage) expandAll(words []string) (expanded []string, _ error) {
	variables := s.variables()
	for _, word := range words {
		word, err := s.File.Expand(word, variables)
		if err != nil {
			return nil, err
		}
		expanded = append(expanded, word)
	}
	return expanded, nil
}

func (s *stage) do(ctx context.Context, in containerfile.Instruction) error {
	switch in.Name {
	case "RUN":
		return s.run(ctx, in)
	case "COPY", "ADD":
		return s.copy(ctx, in)
	case "WORKDIR":
		return s.workdir(ctx, in)
	default:
		return s.configure(in)
	}
}

func (b *Build) announce(ctx context.Context, in containerfile.Instruction, remark string) {
	words := []string{in.Name}
	if from, ok := in.Flags["from"]; ok {
		words = append(words, "--from="+from)
	}
	text := fmt.Sprintf("Line %d%s: %.120s", in.Line, remark, strings.Join(append(words, strings.Fields(in.Rest)...), " "))
	progress.Step(ctx, text)
	_, _ = fmt.Fprintln(b.Output, text) // only for a reader
}

// ready returns a machine that has the stage's files, and nothing to pack.
func (s *stage) ready(ctx context.Context) (_ Machine, err error) {
	s.use(ctx, s)
	if s.machine != nil && s.applied == len(s.added) {
		return s.machine, nil
	}
	if s.machine == nil {
		if s.machine, err = s.Host.Start(ctx, s.base); err != nil {
			return nil, err
		}
	}
	for ; s.applied < len(s.added); s.applied++ {
		r, err := s.Draft.OpenLayer(s.added[s.applied])
		if err != nil {
			return nil, err
		}
		err = wire.Unpack.Send(ctx, s.machine, wire.None{}, r)
		if r.Close(); err != nil {
			return nil, err
		}
	}
	_, err = wire.BuildMark.Call(ctx, s.machine, wire.None{})
	return s.machine, err
}

// inputs is all that a step's layer depends on, besides the files before it.
type inputs struct {
	Command *wire.BuildCommand `json:",omitempty"`
	Target  *wire.CopyTarget   `json:",omitempty"`
	Sources string             `json:",omitempty"` // a hash, or a stage's files and the patterns
}

func (s *stage) key(in inputs) string {
	encoded, _ := json.Marshal(in) // plain data
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(encoded, s.Salt, " ", s.files())))
}

// emptyLayer is the size of a tar with nothing in it.
const emptyLayer = 1024

// step adds the layer that work leaves in the machine, or that it left before with the same inputs.
// work may correct the inputs to what it has really used.
func (s *stage) step(ctx context.Context, in containerfile.Instruction, depends inputs, work func(Machine, *inputs) error) error {
	layer, cached := s.Cache[s.key(depends)]
	if cached {
		s.announce(ctx, in, " (cached)")
		s.Recalled++
	} else {
		s.announce(ctx, in, "")
		machine, err := s.ready(ctx)
		if err == nil {
			err = work(machine, &depends)
		}
		if err != nil {
			return err
		}
		_, err = wire.BuildPack.Receive(ctx, machine, wire.None{}, func(r io.Reader) (err error) {
			layer, err = s.Draft.AddLayer(wire.AtMost(r, s.MaxLayer))
			return err
		})
		if err != nil {
			return err
		}
		s.Ran++
	}
	if s.Steps[s.key(depends)] = layer; layer.Size > emptyLayer {
		if s.added = append(s.added, layer); !cached {
			s.applied++
		}
	}
	return nil
}
