package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/build"
	"sandbox-mcp/internal/containerfile"
	"sandbox-mcp/internal/image"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/drivers"
)

// BuildRequest is an image to build.
type BuildRequest struct {
	Name          string
	Containerfile string
	Context       *build.Context // may be nil
	Args          map[string]string
	Target        string
	NoCache       bool
	Output        io.Writer // may be nil
}

// Built is an image that has been built, and how many of its steps ran or came from the cache.
type Built struct {
	state.Image
	Ran, Cached int
}

// builderName is the build's machines in the audit log. No sandbox or profile can have it.
const builderName = "image build"

// BuildImage builds an image for the project.
func (p *Project) BuildImage(ctx context.Context, req BuildRequest) (Built, error) {
	name, err := storedName(req.Name)
	if err != nil {
		return Built{}, err
	}
	if _, err := state.Snapshots.Read(ctx, p.store, p.key(name)); err == nil {
		return Built{}, fmt.Errorf("%q is the name of a snapshot; choose another, or `delete_snapshot` it", name)
	}
	return p.build(ctx, p.key(name), req)
}

// build stores the image under key. One for every project takes nothing from this one but its network policy.
func (p *Project) build(ctx context.Context, key state.Key, req BuildRequest) (built Built, err error) {
	file, err := containerfile.Parse(req.Containerfile)
	if err != nil {
		return built, err
	}
	host := &buildHost{Project: p, shared: key.Project == "", records: map[*image.Image]state.Sandbox{}}
	if host.driver, err = p.chooseDriver(ctx, p.Config.Isolation, ""); err != nil {
		return built, err
	}
	if host.driver.Native() {
		return built, wire.NotNative("build images")
	}
	b := &build.Build{
		File: file, Context: req.Context, Args: req.Args, Target: req.Target, Output: cmp.Or(req.Output, io.Discard),
		Host: host, MaxLayer: int64(p.Config.Disk), Salt: string(host.driver.Isolation()),
	}
	defer func() {
		if err != nil || b.Ran > 0 {
			p.tidy()
		}
	}()
	hold, err := p.blobs.Hold(ctx)
	if err != nil {
		return built, err
	}
	defer hold.Close()
	if b.Draft, err = p.blobs.NewDraft(); err != nil {
		return built, err
	}
	defer b.Draft.Close()
	if !req.NoCache {
		if b.Cache, err = p.buildCache(ctx, key.Project); err != nil {
			return built, err
		}
	}
	img, failure := b.Run(ctx)
	if ctx.Err() != nil { // nothing is kept of a build that was interrupted
		return built, context.Cause(ctx)
	}
	if failure != nil {
		return built, errors.Join(failure, p.saveBuild(ctx, key, b, nil))
	}
	img.Arch = cmp.Or(img.Arch, runtime.GOARCH)
	stored, err := b.Draft.Commit(img)
	if err != nil {
		return built, err
	}
	built = Built{state.Image{Key: key, Digest: stored.Digest, Size: stored.Size}, b.Ran, b.Recalled}
	return built, p.saveBuild(ctx, key, b, &built.Image)
}

// buildCache returns the steps of the last build of each of a project's names.
func (m *Manager) buildCache(ctx context.Context, project string) (map[string]image.Layer, error) {
	builds, err := state.Builds.List(ctx, m.store, project)
	cache := map[string]image.Layer{}
	for _, record := range builds {
		for key, layer := range record.Layers() {
			if record.Project == project {
				cache[key] = image.Layer{Digest: layer.Digest, DiffID: layer.Digest, Size: layer.Size}
			}
		}
	}
	return cache, err
}

// saveBuild records a build's steps, and its image unless it failed. It writes nothing if nothing has changed.
func (m *Manager) saveBuild(ctx context.Context, key state.Key, b *build.Build, img *state.Image) error {
	steps := map[string]state.Layer{}
	for step, layer := range b.Steps {
		if err := b.Draft.Keep(layer); err != nil {
			return err
		}
		steps[step] = state.Layer{Digest: layer.Digest, Size: layer.Size}
	}
	record, _ := state.Builds.Read(ctx, m.store, key) // there may be none
	if img == nil {
		if b.Ran == 0 {
			return nil
		}
		return state.Builds.Write(ctx, m.store, state.Build{Key: key, Steps: record.Steps, Unfinished: steps})
	}
	if old, _ := state.Images.Read(ctx, m.store, key); old == *img && maps.Equal(record.Steps, steps) && record.Unfinished == nil {
		return nil
	}
	return m.store.Update(ctx, func(tx state.Tx) error {
		return errors.Join(state.Builds.Put(tx, state.Build{Key: key, Steps: steps}), state.Images.Put(tx, *img))
	})
}

// buildHost implements build.Host.
type buildHost struct {
	*Project
	driver  drivers.Name
	shared  bool
	records map[*image.Image]state.Sandbox // for each image resolved, a record that would run it
}

func (h *buildHost) Resolve(ctx context.Context, ref string) (_ *image.Image, err error) {
	record := state.Sandbox{Driver: string(h.driver), Image: scratchImage, Digest: scratchImage}
	if ref != scratchImage {
		find := h.findOwn
		if h.shared {
			find = h.findImage
		}
		if record.Image, record.Digest, err = find(ctx, ref); errors.Is(err, state.ErrNotFound) {
			record.Image, record.Digest, err = h.fetchImage(ctx, record.Image, h.Config.Image)
		}
		if err != nil {
			return nil, err
		}
	}
	img, err := h.image(record.Digest)
	if err != nil {
		return nil, err
	}
	driver, _ := h.drivers.Open(h.driver) // Start reports a failure
	if host, ok := driver.(vm.HostImager); ok && record.Digest == "" {
		img.Env = host.HostEnv()
	}
	h.records[img] = record
	return img, nil
}

func (h *buildHost) Start(ctx context.Context, base *image.Image) (build.Machine, error) {
	plan, _, err := h.plan(ctx, h.records[base])
	if err != nil {
		return nil, err
	}
	plan.Setup.Bare, plan.Setup.Env, plan.Setup.User = true, nil, ""
	e, err := h.startScratch(ctx, plan)
	if err != nil {
		return nil, err
	}
	if _, err := keeper.GoOnline.Call(ctx, e, *h.identity(state.Sandbox{Key: h.key(builderName)})); err != nil {
		e.close()
		return nil, err
	}
	return buildMachine{e, h.Project}, nil
}

func (h *buildHost) Ran(ctx context.Context, command string, status int) {
	secrets, err := h.Secrets().Current()
	if err == nil {
		log := h.Audit()
		defer log.Close()
		err = log.Append(audit.Event{Sandbox: builderName, Kind: audit.Exec, Subject: secrets.Mask(command), ExitCode: &status})
	}
	if err != nil {
		notes.Addf(ctx, "A step of the build is missing from the audit log: %v.", err)
	}
}

type buildMachine struct {
	*errand
	project *Project
}

func (m buildMachine) Stop(ctx context.Context, failed bool) {
	defer m.close()
	if !failed {
		return
	}
	contacts, _ := keeper.Traffic.Call(ctx, m, wire.None{}) // the machine may be what failed
	for _, c := range contacts {
		if c.Askable && !c.Allowed {
			notes.Addf(ctx, "The network policy refused %v. A build has only the standing approvals; a person adds one with: %s",
				c, m.project.AllowCommand(state.HostApproval, c.Host))
		} else if !c.Allowed {
			notes.Addf(ctx, "The build's connection to %v was refused: %s.", c, c.Reason)
		}
	}
}
