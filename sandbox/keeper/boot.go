package keeper

import (
	"context"
	"time"

	"sandbox-mcp/internal/egress"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
)

func (k *keeper) boot(ctx context.Context, origin *Origin) (*vm.Guest, error) {
	driver, err := k.plan.Options.Open(k.plan.Driver)
	if err != nil {
		return nil, err
	}
	spec := k.plan.Spec
	spec.Dir = string(k.dir)
	if restorer, ok := driver.(vm.Restorer); ok && origin != nil {
		return k.revive(ctx, restorer, spec, origin)
	}
	if k.network.authority, err = egress.NewAuthority(); err != nil {
		return nil, err
	}
	guest, err := k.bootTrusting(ctx, driver, spec)
	if err == nil && k.spare && !k.plan.Errand {
		guest.Rehearse(ctx)
	}
	return guest, err
}

// bootTrusting boots a guest that trusts the host's authorities and this keeper's.
func (k *keeper) bootTrusting(ctx context.Context, driver vm.Driver, spec vm.Spec) (*vm.Guest, error) {
	setup := k.plan.Setup
	setup.Certificates = append(egress.HostCertificates(), '\n') // never empty, so that there is a file to add to
	setup.Env = append(egress.MirrorEnv(), setup.Env...)
	if _, ok := driver.(vm.Restorer); !ok {
		setup.Certificates = append(setup.Certificates, k.network.authority.PEM()...)
		return vm.Boot(ctx, driver, spec, setup)
	}
	guest, err := vm.Boot(ctx, driver, spec, setup) // all of setup may go into a template
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if _, err := wire.Trust.Call(ctx, guest, k.network.authority.PEM()); err != nil {
		guest.Kill()
		return nil, guest.Explain(err)
	}
	return guest, nil
}
