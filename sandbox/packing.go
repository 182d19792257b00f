package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"sandbox-mcp/internal/image"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/secret"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell"
)

// packing is a snapshot in the making: the image that a sandbox runs, with the
// sandbox's whole system volume as its seed. So snapshots never stack.
type packing struct {
	*image.Draft
	image   image.Image
	secrets []secret.Secret
}

func (p *Project) newPacking(digest string) (*packing, error) {
	secrets, err := p.Secrets().Current()
	if err != nil {
		return nil, err
	}
	base, err := p.image(digest)
	if err != nil {
		return nil, err
	}
	base.Workspace = nil
	draft, err := p.blobs.NewDraft()
	return &packing{draft, *base, secrets.List()}, err
}

// add packs the system or the workspace of a machine.
func (k *packing) add(ctx context.Context, from wire.Caller, req wire.PackRequest, limit int64) error {
	step := "Saving the system's changes"
	if req.Workspace {
		step = "Saving the workspace"
	}
	var layer image.Layer
	variables, err := wire.Pack.Receive(ctx, from, req, func(r io.Reader) (err error) {
		layer, err = k.AddLayer(progress.Reader(ctx, wire.AtMost(r, limit), step, 0))
		return err
	})
	if req.Workspace {
		k.image.Workspace = &layer
	} else {
		k.image.Seed, k.image.Env = []image.Layer{layer}, k.environment(ctx, variables)
	}
	return err
}

// maxEnvironment is more than a shell keeps, and bounds what a guest can put in an image's config.
const maxEnvironment = 2 << 20

// environment returns the image's variables with the shell's changes.
func (k *packing) environment(ctx context.Context, changes wire.Variables) []string {
	unset := map[string]bool{}
	for _, name := range changes.Unset {
		unset[name] = true
	}
	var set []string
	room := maxEnvironment
	for _, name := range slices.Sorted(maps.Keys(changes.Set)) {
		value := changes.Set[name]
		room -= len(name) + len(value) + 1
		switch held := slices.IndexFunc(k.secrets, func(s secret.Secret) bool { return bytes.Contains(value, []byte(s.Value)) }); {
		case held >= 0:
			notes.Addf(ctx, "The variable %.100s is left out, because it holds the secret %s.", name, k.secrets[held].Name)
		case room < 0 || !utf8.Valid(value) || shell.CheckVariable(name, string(value)) != nil:
			notes.Addf(ctx, "The variable %.100q is left out, because an image cannot hold it: it is too long, or not UTF-8.", name)
		default:
			unset[name], set = true, append(set, name+"="+string(value))
		}
	}
	kept := slices.DeleteFunc(slices.Clone(k.image.Env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return unset[name]
	})
	return append(kept, set...)
}

// finish stores the image, unless a file in it holds a secret.
func (k *packing) finish(ctx context.Context) (*image.Image, error) {
	for _, layer := range k.image.Seed {
		if err := k.refuseSecrets(ctx, layer, "remove it"); err != nil {
			return nil, err
		}
	}
	if k.image.Workspace != nil {
		if err := k.refuseSecrets(ctx, *k.image.Workspace, "remove it or leave the workspace out"); err != nil {
			return nil, err
		}
	}
	return k.Commit(k.image)
}

func (k *packing) refuseSecrets(ctx context.Context, layer image.Layer, wayOut string) error {
	if len(k.secrets) == 0 {
		return nil
	}
	f, err := k.OpenBlob(layer)
	if err != nil {
		return err
	}
	defer f.Close()
	values := make([]string, len(k.secrets))
	for i, s := range k.secrets {
		values[i] = s.Value
	}
	file, found, err := image.Search(progress.Reader(ctx, f, "Looking for secrets", layer.Size), values)
	if err == nil && found >= 0 {
		err = fmt.Errorf("the file %.300q holds the value of the secret %s, which no snapshot may; %s, and try again", "/"+file, k.secrets[found].Name, wayOut)
	}
	return err
}

// packPrevious stores Previous as an image with no name. It needs a Hold.
func (p *Project) packPrevious(ctx context.Context, workspace bool) (*image.Image, error) {
	previous, lock, err := p.openPrevious(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	packing, err := p.newPacking(cmp.Or(previous.System, previous.Workspace).From.Digest)
	if err != nil {
		return nil, err
	}
	defer packing.Close()
	err = p.readDropped(ctx, previous, workspace, func(from wire.Caller, req wire.PackRequest, limit int64) error {
		return packing.add(ctx, from, req, limit)
	})
	if err != nil {
		return nil, err
	}
	return packing.finish(ctx)
}
