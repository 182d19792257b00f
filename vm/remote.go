package vm

import "context"

// ImageLoser is a Driver that keeps unpacked images where they can be lost, as on another machine.
type ImageLoser interface {
	// Lost reports whether a Spec.Image is known to need unpacking again.
	Lost(ctx context.Context, image string) bool
}
