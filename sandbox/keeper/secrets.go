package keeper

import (
	"context"
	"sync"
	"sync/atomic"

	"sandbox-mcp/internal/secret"
	"sandbox-mcp/internal/wire"
)

// secrets is the project's secrets, and those that the guest has been given.
type secrets struct {
	store *secret.Store

	mu    sync.Mutex // held while the guest is told
	given atomic.Pointer[secret.Set]
	// control is whether the guest was last told to have sandbox-ctl.
	control bool
}

// updateGuest gives the agent its name, the current secrets and sandbox-ctl, unless it has them.
func (k *keeper) updateGuest(ctx context.Context) (res wire.AdoptResult, _ error) {
	k.secrets.mu.Lock()
	defer k.secrets.mu.Unlock()
	current, err := k.secrets.store.Current()
	control := k.hasControl()
	if err != nil || current == k.secrets.given.Load() && control == k.secrets.control {
		return res, err
	}
	if res, err = wire.Adopt.Call(ctx, k.guest, wire.AdoptRequest{Name: k.identity.Key.Name, Secrets: current.Variables(), Control: control}); err == nil {
		k.secrets.given.Store(current)
		k.secrets.control = control
	}
	return res, err
}

// mask uses the secrets that the guest has, which are current at the start of every call.
func (s *secrets) mask(text string) string {
	if given := s.given.Load(); given != nil {
		return given.Mask(text)
	}
	return text
}
