package docker

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// TestFind dials nothing.
func TestFind(t *testing.T) {
	settings, id := t.TempDir(), fmt.Sprintf("%x", sha256.Sum256([]byte("big")))
	certificates := filepath.Join(settings, "contexts", "tls", id, "docker")
	for path, content := range map[string]string{
		filepath.Join(settings, "config.json"):                       "\uFEFF{\r\n\"currentContext\": \"big\"\r\n}",
		filepath.Join(settings, "contexts", "meta", id, "meta.json"): `{"Endpoints": {"docker": {"Host": "tcp://big.test:2376"}}}`,
		filepath.Join(certificates, "ca.pem"):                        "",
		filepath.Join(settings, "podman", "podman.sock"):             "",
	} {
		testkit.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testkit.Check(t, os.WriteFile(path, []byte(content), 0o600))
	}
	for variables, want := range map[string]Endpoint{
		"":                                 {Host: "tcp://big.test:2376", Certificates: certificates},
		"DOCKER_CONTEXT=default":           {Host: "unix://" + settings + "/podman/podman.sock"},
		"CONTAINER_HOST=ssh://me@big.test": {Host: "ssh://me@big.test"},
		"DOCKER_HOST=tcp://a.test DOCKER_TLS_VERIFY=1":              {Host: "tcp://a.test", Certificates: settings},
		"DOCKER_HOST=tcp://a.test DOCKER_TLS=1 DOCKER_CERT_PATH=/c": {Host: "tcp://a.test", Certificates: "/c", SkipVerify: true},
	} {
		t.Run(variables, func(t *testing.T) {
			const unset = "DOCKER_HOST= CONTAINER_HOST= DOCKER_CONTEXT= DOCKER_TLS= DOCKER_TLS_VERIFY= DOCKER_CERT_PATH= "
			for variable := range strings.FieldsSeq(unset + variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			t.Setenv("DOCKER_CONFIG", settings)
			t.Setenv("XDG_RUNTIME_DIR", settings)
			if got, err := Find(); got != want || err != nil {
				t.Errorf("got %+v, %v; want %+v", got, err, want)
			}
		})
	}
}

func TestInTheClear(t *testing.T) {
	for e, want := range map[Endpoint]bool{
		{Host: "tcp://big.test:2375"}:                                  true,
		{Host: "big.test:2375"}:                                        true,
		{Host: "tcp://big.test", Certificates: "/c", SkipVerify: true}: true,
		{Host: "tcp://big.test", Certificates: "/c"}:                   false,
		{Host: "tcp://127.0.0.1:2375"}:                                 false,
		{Host: "ssh://big.test"}:                                       false,
		{Host: "unix:///socket"}:                                       false,
	} {
		if e.inTheClear() != want {
			t.Errorf("%+v: want %t", e, want)
		}
	}
}
