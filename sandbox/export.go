package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"

	"sandbox-mcp/internal/image"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/state"
)

// ExportImage writes a snapshot or an image as an archive, and returns the name that other tools give it.
func (p *Project) ExportImage(ctx context.Context, ref string, workspace bool, w io.Writer) (string, error) {
	if ref == Previous {
		p.awaitPrevious(ctx)
		defer p.tidy()
	}
	hold, err := p.blobs.Hold(ctx)
	if err != nil {
		return "", err
	}
	defer hold.Close()
	name, img, err := p.findExport(ctx, ref, workspace)
	switch {
	case err != nil:
		return "", err
	case img.OnHost:
		return "", fmt.Errorf("%s stands on this host's own system folders, so it cannot be exported; start from an image, such as debian:trixie", name)
	case workspace && img.Workspace == nil:
		return "", fmt.Errorf("%s holds no workspace; leave out --workspace", name)
	case !workspace && img.Workspace != nil:
		notes.Addf(ctx, "The snapshot's /workspace is left out; --workspace includes it.")
		img.Size, img.Workspace = img.Size-img.Workspace.Size, nil
	}
	return image.ExportedName(name), p.blobs.Export(ctx, *img, name, w)
}

func (p *Project) findExport(ctx context.Context, ref string, workspace bool) (string, *image.Image, error) {
	if ref == Previous {
		img, err := p.packPrevious(ctx, workspace)
		return ref, img, err
	}
	name, digest, err := p.findOwn(ctx, ref)
	if errors.Is(err, state.ErrNotFound) {
		err = fmt.Errorf("no image or snapshot %s in the project %s; `sandbox-mcp image ls` lists them", name, p.Dir)
	}
	if err != nil {
		return "", nil, err
	}
	img, err := p.image(digest)
	return name, img, err
}
