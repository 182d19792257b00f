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
}

// updateGuest gives the agent its name and the current secrets, unless it has them.
func (k *keeper) updateGuest(ctx context.Context) (res wire.AdoptResult, _ error) {
	k.secrets.mu.Lock()
	defer k.secrets.mu.Unlock()
	current, err := k.secrets.store.Current()
	if err != nil || current == k.secrets.given.Load() {
		return res, err
	}
	if res, err = wire.Adopt.Call(ctx, k.guest, wire.AdoptRequest{Name: k.identity.Key.Name, Secrets: current.Variables()}); err == nil {
		k.secrets.given.Store(current)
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
