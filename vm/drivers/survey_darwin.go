package drivers

import (
	"context"
	"errors"
	"os"
)

// surveyVM always fetches the kernel, since a Mac has no other tier that runs Linux by itself.
func (o Options) surveyVM(ctx context.Context, _ bool) (detail string, _ error) {
	program, err := o.Program(ctx)
	if err != nil {
		return "", err
	}
	if self, _ := os.Executable(); self != program {
		detail = "this binary lacks the entitlement com.apple.security.virtualization, so VMs start from a signed copy; `make build` signs the binary itself"
	}
	return detail, o.prepare(ctx, VZ)
}

func (Options) surveyContainer(context.Context, string) error {
	return errors.New(`containers need a Linux host; use isolation "vm"`)
}
