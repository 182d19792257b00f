package sandbox

import (
	"context"

	"sandbox-mcp/state"
)

// Fetch gets ready all that the default sandbox's first start would wait for:
// the kernel, and the image, unpacked. It returns the image's name, and makes no sandbox.
func (p *Project) Fetch(ctx context.Context) (image string, _ error) {
	record, release, err := p.newRecord(ctx, DefaultName, Request{}, state.Sandbox{})
	if err != nil {
		return "", err
	}
	defer release.Close()
	_, _, err = p.plan(ctx, record)
	return record.Image, err
}
