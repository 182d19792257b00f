package keeper

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/egress"
	"sandbox-mcp/internal/secret"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/spawn"
	"sandbox-mcp/state"
	"sandbox-mcp/vm/drivers"
)

// PeerSuffix makes a sandbox's name a full one. Peers answer to both.
const PeerSuffix = ".sandbox.internal"

// network is the keeper's side of the guest's connections.
type network struct {
	authority *egress.Authority
	gateway   *egress.Gateway
	traffic   traffic

	mu      sync.Mutex
	policy  egress.Policy // from the server that attached last
	granted []string      // approvals that end with this keeper
}

func (n *network) currentPolicy() egress.Policy {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.policy
}

func (n *network) setPolicy(policy egress.Policy) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.policy = policy
}

// serveGuest starts answering the agent. Until then a guest reaches nothing.
func (k *keeper) serveGuest() {
	k.network.gateway = egress.NewGateway(egress.Options{
		Policy: k.network.currentPolicy, Approved: k.approved, Record: k.recordTraffic, Authority: k.network.authority,
		Bound: func(host string) []secret.Secret {
			secrets, err := k.secrets.store.Current()
			if err != nil {
				return nil // the placeholder goes out instead, and the next call reports why
			}
			return secrets.Bound(host)
		},
	})
	m := wire.NewMux()
	m.MaxRequest = 4096
	wire.Resolve.Handle(m, k.resolve)
	wire.Dial.Handle(m, k.dial)
	k.controlRoutes(m)
	go k.guest.Serve(context.Background(), m, 2*wire.MaxConnections)
}

func (k *keeper) approved() []string {
	rules, _ := k.listGranted(context.Background(), wire.None{})                               // a parent that has gone grants nothing
	standing, _ := state.Approvals.List(context.Background(), k.store, k.identity.Key.Project) // what cannot be read allows nothing
	for _, approval := range standing {
		if approval.Kind == state.HostApproval {
			rules = append(rules, approval.Value)
		}
	}
	return rules
}

func (k *keeper) grant(ctx context.Context, rule string) (wire.None, error) {
	k.network.mu.Lock()
	k.network.granted = append(k.network.granted, rule)
	k.network.mu.Unlock()
	k.log(ctx, audit.Event{Kind: audit.Approval, Subject: "host " + rule, Detail: "until the sandbox stops"})
	return wire.None{}, nil
}

func (k *keeper) check(_ context.Context, to wire.Destination) (v Verdict, _ error) {
	v.Allowed, v.Denied = k.network.gateway.Check(to.Host, to.Port)
	if child := k.identity.Child; child != nil && !v.Allowed && !v.Denied {
		return v, fmt.Errorf("a child has its parent's network and no more; ask for the sandbox %q, whose children then have it too", child.Root)
	}
	return v, nil
}

func (k *keeper) resolve(ctx context.Context, name string) (bool, error) {
	peer, isPeer := k.findPeer(ctx, name)
	if !isPeer {
		return k.network.gateway.MayResolve(name), nil
	}
	err := spawn.Connect(k.identity.member(), peer.Member())
	if err != nil {
		k.recordTraffic(egress.Event{Host: peer.Name + PeerSuffix, Reason: err.Error()})
	}
	return err == nil, nil
}

func (k *keeper) dial(ctx context.Context, to wire.Destination, guest *wire.Stream) (wire.None, error) {
	peer, isPeer := k.findPeer(ctx, to.Host)
	if !isPeer {
		return wire.None{}, k.network.gateway.Connect(ctx, to.Host, to.Port, func() (wire.HalfCloser, error) { return guest, guest.Accept() })
	}
	onward, err := k.dialPeer(ctx, peer, to.Port)
	event := egress.Event{Host: peer.Name + PeerSuffix, Port: to.Port, Allowed: err == nil}
	if err != nil {
		event.Reason = err.Error()
	}
	if k.recordTraffic(event); err != nil {
		return wire.None{}, err
	}
	_ = guest.Accept() // a guest that has gone ends Join
	onward.Join(guest)
	return wire.None{}, nil
}

// findPeer looks only among the sandboxes of this project.
func (k *keeper) findPeer(ctx context.Context, host string) (state.Sandbox, bool) {
	name := strings.TrimSuffix(host, PeerSuffix)
	if strings.ContainsAny(name, ".:") || host == egress.HostName {
		return state.Sandbox{}, false
	}
	peer, err := state.Sandboxes.Read(ctx, k.store, state.Key{Project: k.identity.Key.Project, Name: name})
	return peer, err == nil && !peer.Destroyed
}

func (k *keeper) dialPeer(ctx context.Context, peer state.Sandbox, port int) (*wire.Stream, error) {
	if err := spawn.Connect(k.identity.member(), peer.Member()); err != nil {
		return nil, err
	}
	c, err := k.sibling(peer.ID).Attach(ctx, nil)
	if err != nil {
		return nil, fmt.Errorf("%w; any `exec` in it starts it", err)
	}
	return visit.Open(ctx, wire.Over(c), visitRequest{Port: port, Offline: k.network.offline()})
}

func (n *network) offline() bool { return len(n.currentPolicy().Allow) == 0 }

// visited takes a peer's connection.
func (k *keeper) visited(ctx context.Context, req visitRequest, peer *wire.Stream) (wire.None, error) {
	return tracked(k, true, func(ctx context.Context, req visitRequest) (wire.None, error) {
		if k.plan.Driver == drivers.Unconfined {
			return wire.None{}, errors.New("a sandbox with isolation none takes no peers, since its ports are all the host's")
		}
		if req.Offline && !k.network.offline() {
			return wire.None{}, errors.New("a sandbox with no network cannot reach one that has some")
		}
		if err := checkPeerPort(req.Port); err != nil {
			return wire.None{}, err
		}
		guest, err := wire.Connect.Open(ctx, k.guest, req.Port)
		if err != nil {
			return wire.None{}, fmt.Errorf("nothing listens on port %d there", req.Port)
		}
		_ = peer.Accept() // a peer that has gone ends Join
		guest.Join(peer)
		return wire.None{}, nil
	})(ctx, req)
}

func (k *keeper) gitClone(ctx context.Context, req GitCloneRequest) (wire.ExecResult, error) {
	started := k.network.traffic.now()
	repository, err := k.network.gateway.OpenRepository(req.Repo, req.Token)
	if err != nil {
		k.network.traffic.reportRefusals(ctx, started)
		return wire.ExecResult{}, err
	}
	defer repository.Close()
	req.Exec.Stdin = []byte(repository.GuestURL + "\n" + repository.URL + "\n")
	return k.exec(ctx, ExecRequest{ExecRequest: req.Exec, Kind: audit.Clone, Label: "git_clone " + repository.URL})
}
