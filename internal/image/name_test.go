package image

import (
	"strings"
	"testing"
)

func TestNames(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for _, c := range []struct{ ref, short, registry string }{
		{"python:3.13", "python:3.13", "docker.io"},
		{"docker.io/library/python:3.13", "python:3.13", "docker.io"},
		{"index.docker.io/library/python:3.13", "python:3.13", "docker.io"},
		{"registry-1.docker.io/python:3.13", "python:3.13", "docker.io"},
		{"debian:latest", "debian", "docker.io"},
		{"debian:13" + digest, "debian" + digest, "docker.io"},
		{"docker.io/owner/my_app:RC-1", "owner/my_app:RC-1", "docker.io"},
		{"library/a/b", "library/a/b", "docker.io"},
		{"docker.io/a.test/b", "docker.io/a.test/b", "docker.io"},
		{"my.image", "my.image", "docker.io"},
		{"Registry.Test/library/app", "registry.test/library/app", "registry.test"},
		{"127.0.0.1:5000/app:latest", "127.0.0.1:5000/app", "127.0.0.1:5000"},
		{"[::1]:5000/app", "[::1]:5000/app", "[::1]:5000"},
		{"localhost/app", "localhost/app", "localhost"},
	} {
		for _, ref := range []string{c.ref, c.short} {
			short, err := Normalize(ref)
			check(t, err)
			if registry := must(Registry(ref)); short != c.short || registry != c.registry {
				t.Errorf("%s: got %s on %s, want %s on %s", ref, short, registry, c.short, c.registry)
			}
		}
	}
	for _, ref := range []string{"", "Python", "debian:", "a b", "a//b", "a/../b", "../a", "./a.tar", "/a", "https://a.test/b", "u@a.test/b", "a@sha256:12"} {
		_, err := Normalize(ref)
		wantError(t, err, "is not an image name")
	}
}
