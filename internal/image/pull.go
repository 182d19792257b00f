package image

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"sandbox-mcp/internal/progress"
)

// Pull stores the linux/arch image that ref names, using Docker's logins. It
// contacts only ref's registry and the token service and redirects that this
// names: the URLs of foreign layers are ignored. The caller has a Hold.
func (s *Store) Pull(ctx context.Context, ref string, arch string) (*Image, error) {
	parsed, err := parseReference(ref)
	if err != nil {
		return nil, err
	}
	step := "pulling " + ref
	progress.Step(ctx, step)

	// Clients often launch the server with a PATH that lacks Docker's credential
	// helper. That must not keep public images out.
	login, loginErr := authn.Resolve(ctx, authn.DefaultKeychain, parsed.Context())
	if loginErr != nil {
		login = authn.Anonymous
	}
	connections := newTransport()
	defer connections.CloseIdleConnections()
	puller, err := remote.NewPuller(remote.WithAuth(login), remote.WithUserAgent("sandbox-mcp"),
		remote.WithRetryBackoff(remote.Backoff{Duration: 250 * time.Millisecond, Factor: 3, Steps: 3}),
		remote.WithTransport(httpsOnly{connections, parsed.Context().RegistryStr()}))
	if err != nil {
		return nil, err
	}
	src := repository{puller, parsed.Context()}
	img, err := s.add(func(st *stage) (*document, error) {
		top, err := puller.Get(ctx, parsed)
		if err != nil {
			return nil, err
		}
		doc, err := resolver{src: src, arch: arch}.resolve(ctx, top.Manifest)
		if err != nil {
			return nil, err
		}
		return doc, st.fetchLayers(ctx, src, doc, step)
	})
	switch {
	case err == nil:
		return img, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("pull %s: %w", ref, context.Cause(ctx))
	}
	return nil, fmt.Errorf("pull %s: %w", ref, explain(err, registryOf(parsed), loginErr))
}

// repository is a source in a registry.
type repository struct {
	puller *remote.Puller
	name   name.Repository
}

func (r repository) manifest(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	got, err := r.puller.Get(ctx, r.name.Digest(digest.String()))
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(got.Manifest)), nil
}

func (r repository) blob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	layer, err := r.puller.Layer(ctx, r.name.Digest(digest.String()))
	if err != nil {
		return nil, err
	}
	return layer.Compressed()
}

// explain adds the cause and the way out to a failure to get an answer from
// registry. loginErr is why Docker's logins could not be read, if they could not.
func explain(err error, registry string, loginErr error) error {
	const offline = "load the image from a file with `sandbox-mcp image import`"
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		switch refusal.StatusCode {
		case http.StatusUnauthorized, http.StatusForbidden:
			if loginErr != nil {
				return fmt.Errorf("%s denied access, and Docker's logins cannot be read (%w); repair that, or run `docker login %[1]s`", registry, loginErr)
			}
			return fmt.Errorf("%s denied access (%w); check the name, and if the image is private run `docker login %[1]s`", registry, err)
		case http.StatusNotFound:
			return fmt.Errorf("not found on %s (%w); check the name and the tag, or %s", registry, err, offline)
		case http.StatusTooManyRequests:
			return fmt.Errorf("%s is limiting pulls (%w); wait, or run `docker login %[1]s` for a higher limit", registry, err)
		}
		return fmt.Errorf("%s failed (%w); try again, or %s", registry, err, offline)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the certificate of %s is not trusted (%w); add its authority to this machine's, or %s", registry, err, offline)
	}
	_, unanswered := errors.AsType[*url.Error](err)
	_, broken := errors.AsType[*net.OpError](err)
	if unanswered || broken || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("cannot reach %s (%w); check the network and HTTPS_PROXY and try again, or %s", registry, err, offline)
	}
	return err
}
