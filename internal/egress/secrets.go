package egress

import (
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"
	"sync"

	"sandbox-mcp/internal/secret"
)

// secretTransport puts the real values of secrets into requests, and takes
// them out of all that comes back. next must use TLS.
type secretTransport struct {
	next    http.RoundTripper
	secrets func() []secret.Secret // asked for each request

	mu       sync.Mutex
	known    []secret.Secret
	replacer *secret.Replacer // for known; it is slow to build
}

func (t *secretTransport) scrubber(secrets []secret.Secret) *secret.Replacer {
	t.mu.Lock()
	defer t.mu.Unlock()
	same := func(a, b secret.Secret) bool { return a.Value == b.Value && a.Placeholder == b.Placeholder }
	if !slices.EqualFunc(secrets, t.known, same) {
		t.known, t.replacer = secrets, secret.Scrub(secrets)
	}
	return t.replacer
}

func (t *secretTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	secrets := t.secrets()
	if len(secrets) == 0 {
		return t.next.RoundTrip(req)
	}
	scrub := t.scrubber(secrets)
	// This hook runs before the one that passes an interim reply to the guest.
	req = req.Clone(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
			scrubHeader(header, scrub)
			return nil
		},
	}))
	secret.Inject(req.Header, secrets)
	req.Header.Set("Accept-Encoding", "identity")
	req.Header.Del("Sec-WebSocket-Extensions") // compression again
	reply, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, errors.New(scrub.String(err.Error())) // it may quote the server
	}
	// A copy, because trailers appear in the original as its body is read.
	clean := *reply
	clean.Trailer, clean.Status = nil, ""
	if err := scrubBody(&clean, scrub); err != nil {
		reply.Body.Close()
		return nil, err
	}
	scrubHeader(clean.Header, scrub)
	return &clean, nil
}

func scrubHeader(header map[string][]string, scrub *secret.Replacer) {
	for _, values := range header {
		for i, value := range values {
			values[i] = scrub.String(value)
		}
	}
}

func scrubBody(reply *http.Response, scrub *secret.Replacer) error {
	body := reply.Body
	if body == http.NoBody {
		return nil
	}
	if upgraded, ok := body.(io.ReadWriteCloser); ok {
		reply.Body = struct {
			io.Reader
			io.WriteCloser
		}{scrub.Reader(body), upgraded}
		return nil
	}
	var plain io.Reader = body
	switch strings.ToLower(strings.Join(reply.Header.Values("Content-Encoding"), ",")) {
	case "", "identity":
	case "gzip", "x-gzip":
		var err error
		if plain, err = gzip.NewReader(body); err != nil {
			return err
		}
	default:
		return errors.New("the reply has a Content-Encoding that was not asked for, so it cannot be checked for secrets")
	}
	reply.Header.Del("Content-Encoding")
	reply.Header.Del("Content-Length") // a placeholder is not as long as its value
	reply.ContentLength = -1
	reply.Body = struct {
		io.Reader
		io.Closer
	}{scrub.Reader(plain), body}
	return nil
}
