// Package build makes an image from a Containerfile. Start from Build. Every
// step that touches files runs in a machine that its Host starts, so no command
// runs and no archive is unpacked on the host. A step whose inputs the cache
// knows starts no machine.
package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strconv"

	"sandbox-mcp/internal/containerfile"
	"sandbox-mcp/internal/image"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
)

// Host is what a build needs of its surroundings.
type Host interface {
	// Resolve finds or fetches the image that FROM names.
	Resolve(ctx context.Context, ref string) (*image.Image, error)
	// Start boots a bare machine on an image that Resolve gave, without its seed.
	Start(ctx context.Context, base *image.Image) (Machine, error)
	// Ran is told of each command that has run.
	Ran(ctx context.Context, command string, status int)
}

// Machine answers wire's build operations, Unpack and Dial.
type Machine interface {
	wire.Caller
	// Stop ends it. If a step has failed, it first adds notes on what the network policy refused.
	Stop(ctx context.Context, failed bool)
}

// Build is one run of a Containerfile.
type Build struct {
	File    *containerfile.File
	Context *Context          // nil for none
	Args    map[string]string // values for ARG
	Target  string            // a stage's name; empty for the last
	Output  io.Writer         // gets each step and what its command prints

	Host     Host
	Draft    *image.Draft
	MaxLayer int64 // bytes
	// Cache is the layers that earlier builds' steps gave. Salt keeps apart those from machines that differ.
	Cache map[string]image.Layer
	Salt  string

	// Steps is filled with the part of the cache that this build has used or made, even if it fails.
	Steps         map[string]image.Layer
	Ran, Recalled int // steps that touch files

	globals  map[string]string // the ARGs before the first FROM
	declared map[string]bool
	stages   map[int]*stage
	sources  map[string]*stage // images that COPY --from names
	running  []*stage          // that have a machine, least recently used first

	settingsSize int
}

// Run returns the image, whose new layers are in the draft or the cache.
func (b *Build) Run(ctx context.Context) (_ image.Image, err error) {
	b.Steps, b.stages, b.sources, b.declared = map[string]image.Layer{}, map[int]*stage{}, map[string]*stage{}, map[string]bool{}
	defer func() {
		for len(b.running) > 0 {
			b.stopOldest(ctx, err != nil)
		}
	}()
	platform := "linux/" + runtime.GOARCH
	b.globals = map[string]string{
		"TARGETPLATFORM": platform, "TARGETOS": "linux", "TARGETARCH": runtime.GOARCH, "TARGETVARIANT": "",
		"BUILDPLATFORM": platform, "BUILDOS": "linux", "BUILDARCH": runtime.GOARCH, "BUILDVARIANT": "",
	}
	for _, in := range b.File.Args {
		if err := b.declare(in, b.globals, func() map[string]string { return b.globals }); err != nil {
			return image.Image{}, in.Fail(err)
		}
	}
	target := len(b.File.Stages) - 1
	if b.Target != "" {
		if target = b.File.Find(b.Target); target < 0 {
			return image.Image{}, fmt.Errorf("the Containerfile has no stage named %.80q", b.Target)
		}
	}
	s, err := b.stage(ctx, target)
	if err != nil {
		return image.Image{}, err
	}
	for _, name := range slices.Sorted(maps.Keys(b.Args)) {
		if !b.declared[name] {
			notes.Addf(ctx, "No ARG of the stages that were built is named %.80q, so its value was not used.", name)
		}
	}
	return s.image(), nil
}

// stage builds a stage, once, after those that it needs. The others are never built.
func (b *Build) stage(ctx context.Context, index int) (*stage, error) {
	if s := b.stages[index]; s != nil {
		return s, nil
	}
	text := b.File.Stages[index]
	for _, in := range text.Steps { // first, so that their machines have gone before this one starts
		if from, _ := b.File.Expand(in.Flags["from"], b.globals); from != "" && b.earlier(from, index) >= 0 {
			if _, err := b.stage(ctx, b.earlier(from, index)); err != nil {
				return nil, err
			}
		}
	}
	s, err := b.begin(ctx, index)
	if err != nil {
		return nil, err
	}
	for _, in := range text.Steps {
		if err := errors.Join(context.Cause(ctx), s.do(ctx, in)); err != nil {
			return nil, in.Fail(err)
		}
	}
	b.stages[index] = s
	return s, nil
}

// earlier returns the stage before index that has the name or number, or -1.
func (b *Build) earlier(name string, index int) int {
	found, err := strconv.Atoi(name)
	if err != nil {
		found = b.File.Find(name)
	}
	if found >= index {
		return -1
	}
	return max(found, -1)
}

// begin does a stage's FROM.
func (b *Build) begin(ctx context.Context, index int) (*stage, error) {
	text := b.File.Stages[index]
	b.announce(ctx, text.From, "")
	ref, err := b.File.Expand(text.Base, b.globals)
	if err == nil && ref == "" {
		err = fmt.Errorf("%.80s is empty; give its ARG a value before the first FROM", text.Base)
	}
	if err = errors.Join(err, b.checkPlatform(text.From)); err != nil {
		return nil, text.From.Fail(err)
	}
	if parent := b.File.Find(ref); parent >= 0 && parent < index {
		s, err := b.stage(ctx, parent)
		if err != nil {
			return nil, err
		}
		return s.fork(index), nil
	}
	s, err := b.fromImage(ctx, ref, index)
	if err == nil && len(s.config.OnBuild) > 0 {
		err = fmt.Errorf("%s has ONBUILD steps, which are not supported; choose a base without them", ref)
	}
	if err != nil {
		return nil, text.From.Fail(err)
	}
	return s, nil
}

func (b *Build) checkPlatform(from containerfile.Instruction) error {
	platform, err := b.File.Expand(from.Flags["platform"], b.globals)
	if own := "linux/" + runtime.GOARCH; err == nil && !slices.Contains([]string{"", "linux", own, own + "/v8"}, platform) {
		err = fmt.Errorf("--platform=%.80s is not supported, because this host runs only %s", platform, own)
	}
	return err
}

// source returns what COPY --from names in the stage at index.
func (b *Build) source(ctx context.Context, name string, index int) (s *stage, err error) {
	if earlier := b.earlier(name, index); earlier >= 0 {
		return b.stage(ctx, earlier)
	}
	if _, err := strconv.Atoi(name); err == nil || b.File.Find(name) >= 0 {
		return nil, fmt.Errorf("--from=%.80s is not a stage before this one", name)
	}
	if b.sources[name] == nil {
		b.sources[name], err = b.fromImage(ctx, name, -1)
	}
	return b.sources[name], err
}

// maxMachines is enough for a stage and the one that it copies from.
const maxMachines = 2

// use notes that s needs a machine now, and stops another stage's if there is no room.
func (b *Build) use(ctx context.Context, s *stage) {
	b.running = append(slices.DeleteFunc(b.running, func(other *stage) bool { return other == s }), s)
	if len(b.running) > maxMachines {
		b.stopOldest(ctx, false)
	}
}

func (b *Build) stopOldest(ctx context.Context, failed bool) {
	s := b.running[0]
	if b.running = b.running[1:]; s.machine != nil {
		s.machine.Stop(ctx, failed)
	}
	s.machine, s.applied = nil, 0
}
