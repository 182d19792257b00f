package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/egress/rule"
	"sandbox-mcp/internal/hostcmd"
	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/shell"
	"sandbox-mcp/state"
)

// CanonicalApproval returns value as an approval of that kind stores it, or says why it cannot be one.
func (p *Project) CanonicalApproval(ctx context.Context, kind, value string) (string, error) {
	switch kind {
	case state.HostApproval:
		r, err := rule.Parse(value)
		if err != nil {
			return "", err
		}
		return r.String(), nil
	case state.PathApproval:
		dir, err := os.Getwd() // where the person is, which may not be the project
		if err != nil && !filepath.IsAbs(value) {
			return "", err
		}
		return hostpath.Guard{Project: dir, Home: os.Getenv("HOME")}.Resolve(value)
	case state.CommandApproval:
		guard, err := p.Guard(ctx)
		if err != nil {
			return "", err
		}
		pattern, err := hostcmd.Host{Rules: guard.Rules()}.Parse(value)
		return pattern.String(), err
	default:
		return "", fmt.Errorf("%.80q is not something to allow; use %s, %s or %s", kind, state.HostApproval, state.PathApproval, state.CommandApproval)
	}
}

// settingsGuard is the guard without the approvals.
func (p *Project) settingsGuard() hostpath.Guard {
	c := p.Config
	guard := hostpath.Guard{
		Project: p.Dir, Home: os.Getenv("HOME"), Roots: c.Host.Roots, Denied: c.Host.Denied,
		Private: []string{c.Paths.File, c.Paths.State, c.Paths.Cache},
	}
	if binary, err := os.Executable(); err == nil {
		guard.Programs = []string{binary}
	}
	return guard
}

// Guard returns the guard of the host's paths, with the project's standing approvals.
func (p *Project) Guard(ctx context.Context) (hostpath.Guard, error) {
	approved, err := p.Approved(ctx, state.PathApproval)
	return p.settingsGuard().With(approved...), err
}

// Approved returns the values of the project's standing approvals of one kind.
func (p *Project) Approved(ctx context.Context, kind string) ([]string, error) {
	return state.Approved(ctx, p.store, p.Dir, kind)
}

func (p *Project) approval(ctx context.Context, kind, value string) (state.Approval, error) {
	value, err := p.CanonicalApproval(ctx, kind, value)
	return state.Approval{Key: p.key(kind + ":" + value), Kind: kind, Value: value, Granted: time.Now().UTC()}, err
}

// Approve stores a standing approval, which the caller has had from a person.
// by tells the audit log how, as in "the command line".
func (p *Project) Approve(ctx context.Context, kind, value, by string) error {
	approval, err := p.approval(ctx, kind, value)
	if err != nil {
		return err
	}
	// The log comes first, so that nothing is granted off the record.
	if err := p.auditApproval(approval, "granted by "+by); err != nil {
		return err
	}
	return state.Approvals.Write(ctx, p.store, approval)
}

// Revoke undoes Approve, and fails if there is no such approval.
func (p *Project) Revoke(ctx context.Context, kind, value, by string) error {
	approval, err := p.approval(ctx, kind, value)
	if err != nil {
		return err
	}
	if err := state.Approvals.Delete(ctx, p.store, approval.Key); errors.Is(err, state.ErrNotFound) {
		return fmt.Errorf("this project has no approval for the %s %s; `sandbox-mcp allow --list` shows those it has", kind, approval.Value)
	} else if err != nil {
		return err
	}
	return p.auditApproval(approval, "revoked by "+by)
}

func (p *Project) auditApproval(approval state.Approval, detail string) error {
	secrets, err := p.Secrets().Current()
	if err != nil {
		return err
	}
	log := p.Audit()
	defer log.Close()
	return log.Append(audit.Event{Kind: audit.Approval, Subject: secrets.Mask(approval.Kind + " " + approval.Value), Detail: detail})
}

// Approvals returns the project's standing approvals, by kind and value.
func (p *Project) Approvals(ctx context.Context) ([]state.Approval, error) {
	return state.Approvals.List(ctx, p.store, p.Dir)
}

// AllowCommand returns the line with which a person grants an approval, from any terminal and directory.
func (p *Project) AllowCommand(kind, value string) string {
	binary, err := os.Executable()
	if err != nil {
		binary = "sandbox-mcp"
	}
	line := fmt.Sprintf("%s allow %s %s --project %s", shellWord(binary), shellWord(kind), shellWord(value), shellWord(p.Dir))
	usualFile := filepath.Join(os.Getenv("HOME"), ".config", "sandbox-mcp", "config.toml")
	if os.Getenv("SANDBOX_MCP_HOME") != "" {
		home := filepath.Dir(p.Config.Paths.State) // the variable may be relative
		line, usualFile = "SANDBOX_MCP_HOME="+shellWord(home)+" "+line, filepath.Join(home, "config.toml")
	}
	if file := p.Config.Paths.File; file != usualFile {
		line += " --config " + shellWord(file)
	}
	return line
}

// shellWord quotes text only if a shell would make something else of it.
func shellWord(text string) string {
	const plain = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-./:@+,"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return shell.Quote(text)
}
