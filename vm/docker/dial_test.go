package docker

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/vmtest"
)

// overTLS puts a server that wants a client's certificate in front of the engine.
func overTLS(t *testing.T, engine *testkit.Engine) Endpoint {
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "engine" },
		Transport: connect(Endpoint{Host: engine.Host()}).transport,
	})
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	testkit.Check(t, err)
	dir, certificate := t.TempDir(), &pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}
	for name, block := range map[string]*pem.Block{"ca.pem": certificate, "cert.pem": certificate, "key.pem": {Type: "PRIVATE KEY", Bytes: key}} {
		testkit.Check(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600))
	}
	return Endpoint{Host: "tcp://" + server.Listener.Addr().String(), Certificates: dir}
}

// standInSSH makes script the only ssh on PATH, beside sh and whatever else is named.
func standInSSH(t *testing.T, script string, programs ...string) {
	dir := t.TempDir()
	for _, program := range append(programs, "sh") {
		path, err := exec.LookPath(program)
		testkit.Check(t, errors.Join(err, os.Symlink(path, filepath.Join(dir, program))))
	}
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "ssh"), []byte("#!/bin/sh\n"+script), 0o755))
	t.Setenv("PATH", dir)
}

// overSSH runs here what ssh would run there, which is Podman's real relay.
func overSSH(t *testing.T, engine *testkit.Engine) Endpoint {
	standInSSH(t, `case "$*" in *"-l me -p 2222 -- big.test "*) for last; do :; done; exec sh -c "$last";; esac`, "podman")
	return Endpoint{Host: "ssh://me@big.test:2222" + engine.Socket}
}

func testRemote(t *testing.T, engine *testkit.Engine, ledger Ledger) {
	agent, err := testkit.Agent(runtime.GOARCH)
	testkit.Check(t, err)
	local := &Driver{Agent: agent, Engine: Endpoint{Host: engine.Host()}, Ledger: ledger}
	image := vmtest.Unpack(t, local, vmtest.Files(t, runtime.GOARCH))
	for name, reach := range map[string]func(*testing.T, *testkit.Engine) Endpoint{"tls": overTLS, "ssh": overSSH} {
		t.Run(name, func(t *testing.T) {
			remote := &Driver{Agent: agent, Engine: reach(t, engine), Ledger: ledger}
			t.Cleanup(ledger.Collect) // while the way is still open
			_, err := remote.Prepare(t.Context())
			testkit.Check(t, err)
			g := vmtest.Boot(t, remote, vm.Spec{Dir: vmtest.TempDir(t), Image: image, CPUs: 1, Memory: 256 << 20, Disk: 1 << 30})
			if got := g.Sh(t, "echo $((6 * 7))"); got != "42" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestAnEngineThatCannotBeReached(t *testing.T) {
	website := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }))
	defer website.Close()
	windows := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"OSType": "windows"}`) }))
	defer windows.Close()
	stranger := httptest.NewUnstartedServer(nil)
	stranger.Config.ErrorLog = log.New(io.Discard, "", 0)
	stranger.StartTLS()
	defer stranger.Close()
	at := func(l net.Listener) string { return "tcp://" + l.Addr().String() }
	standInSSH(t, "echo 'Permission denied (publickey).' >&2; exit 255")

	for e, want := range map[Endpoint]string{
		{Host: "unix://" + filepath.Join(t.TempDir(), "none")}:   "start it, or change DOCKER_HOST",
		{Host: "npipe:////./pipe/docker"}:                        "not unix://PATH, tcp://HOST:PORT or ssh://USER@HOST",
		{Host: "ssh://big.test"}:                                 "Permission denied (publickey)",
		{Host: at(website.Listener)}:                             "no Docker or Podman engine",
		{Host: at(windows.Listener)}:                             "it runs windows",
		{Host: at(stranger.Listener), Certificates: t.TempDir()}: "certificate",
	} {
		if _, err := (&Driver{Engine: e}).Prepare(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", e.Host, err, want)
		}
	}
}
