package docker

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/vm"
)

// Endpoint is where an engine is, and how to be let in.
type Endpoint struct {
	Host string // unix://PATH, tcp://HOST[:PORT] or ssh://[USER@]HOST[:PORT][/SOCKET]
	// Certificates is a folder with ca.pem, cert.pem and key.pem. If it is set, tcp uses TLS.
	Certificates string `json:",omitempty"`
	SkipVerify   bool   `json:",omitempty"`
}

// Find returns the engine that the docker command would use, or else a local one of Podman's.
func Find() (Endpoint, error) {
	home, _ := os.UserHomeDir() // without one, only the variables and system sockets count
	settings := cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker"))
	if host := cmp.Or(os.Getenv("DOCKER_HOST"), os.Getenv("CONTAINER_HOST")); host != "" {
		if verify := os.Getenv("DOCKER_TLS_VERIFY") != ""; verify || os.Getenv("DOCKER_TLS") != "" {
			dir, err := filepath.Abs(cmp.Or(os.Getenv("DOCKER_CERT_PATH"), settings))
			return Endpoint{Host: host, Certificates: dir, SkipVerify: !verify}, err
		}
		return Endpoint{Host: host}, nil
	}
	if e, err := fromContext(settings); e.Host != "" || err != nil {
		return e, err
	}
	user := cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), fmt.Sprint("/run/user/", os.Getuid()))
	for _, socket := range []string{
		user + "/docker.sock", user + "/podman/podman.sock", settings + "/run/docker.sock", "/var/run/docker.sock", "/run/podman/podman.sock",
	} {
		if hostfs.Exists(socket) {
			return Endpoint{Host: "unix://" + socket}, nil
		}
	}
	return Endpoint{}, fmt.Errorf("a Docker or Podman engine is %w; start one (for Podman: systemctl --user start podman.socket), "+
		"or set DOCKER_HOST in the client's entry for this server", vm.ErrUnavailable)
}

// fromContext returns the endpoint of Docker's current context, which is zero for the default one.
func fromContext(settings string) (Endpoint, error) {
	var config struct{ CurrentContext string }
	if err := readJSON(filepath.Join(settings, "config.json"), &config); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Endpoint{}, err
	}
	name := cmp.Or(os.Getenv("DOCKER_CONTEXT"), config.CurrentContext, "default")
	if name == "default" {
		return Endpoint{}, nil
	}
	var meta struct {
		Endpoints struct {
			Docker struct {
				Host          string
				SkipTLSVerify bool
			}
		}
	}
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	if err := readJSON(filepath.Join(settings, "contexts", "meta", id, "meta.json"), &meta); err != nil {
		return Endpoint{}, fmt.Errorf("the Docker context %q: %w; choose another with `docker context use`, or set DOCKER_HOST", name, err)
	}
	e := Endpoint{Host: meta.Endpoints.Docker.Host, SkipVerify: meta.Endpoints.Docker.SkipTLSVerify}
	if dir := filepath.Join(settings, "contexts", "tls", id, "docker"); hostfs.Exists(dir) || e.SkipVerify {
		e.Certificates = dir
	}
	return e, nil
}

func readJSON[T any](path string, into *T) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), into); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}
