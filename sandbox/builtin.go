package sandbox

import (
	"context"
	_ "embed" // for the Containerfiles
	"errors"
	"fmt"
	"slices"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/state"
)

// builtin is an image that is built, for every project, when it is first asked for.
type builtin struct {
	names         []string // it is stored under the first
	containerfile *string
}

//go:embed builtin/Containerfile.dev
var devContainerfile string

//go:embed builtin/Containerfile.desktop
var desktopContainerfile string

var builtins = []builtin{
	{[]string{"dev", "mcp-dev"}, &devContainerfile},
	{[]string{"desktop"}, &desktopContainerfile},
}

func findBuiltin(name string) *builtin {
	if i := slices.IndexFunc(builtins, func(b builtin) bool { return slices.Contains(b.names, name) }); i >= 0 {
		return &builtins[i]
	}
	return nil
}

// BuiltinContainerfile returns the Containerfile of the built-in image of that name, if there is one.
func BuiltinContainerfile(name string) (string, bool) {
	if b := findBuiltin(name); b != nil {
		return *b.containerfile, true
	}
	return "", false
}

// buildBuiltin returns the image's digest. Of several who ask at once, one builds it.
func (p *Project) buildBuiltin(ctx context.Context, b *builtin) (string, error) {
	name := b.names[0]
	progress.Step(ctx, fmt.Sprintf("Building the image %s, which takes some minutes the first time", name))
	lock, err := hostfs.Lock(ctx, p.path("building-"+name+".lock"))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if _, digest, err := p.findImage(ctx, name); !errors.Is(err, state.ErrNotFound) {
		return digest, err
	}
	built, err := p.build(ctx, state.Key{Name: name}, BuildRequest{Containerfile: *b.containerfile})
	if err != nil {
		return "", fmt.Errorf("build the image %s: %w\nA person can build it on another Debian base with `sandbox-mcp image build %[1]s --build-arg BASE=IMAGE`", name, err)
	}
	return built.Digest, nil
}
