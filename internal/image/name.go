package image

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
)

const dockerHub = "docker.io"

// wellFormed is Docker's grammar for what follows the registry. The library
// also accepts empty tags and paths such as a/../b.
var wellFormed = sync.OnceValue(func() *regexp.Regexp {
	const part = `[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*`
	return regexp.MustCompile(`^` + part + `(/` + part + `)*(:\w[\w.-]*)?(@sha256:[0-9a-f]+)?$`)
})

// Normalize returns the one short name for all spellings of ref, without
// ":latest" and Docker Hub's prefixes. A digest replaces a tag beside it.
func Normalize(ref string) (string, error) {
	parsed, err := parseReference(ref)
	if err != nil {
		return "", err
	}
	short := parsed.Context().RepositoryStr()
	if _, ambiguous := splitRegistry(short); registryOf(parsed) != dockerHub || ambiguous != short {
		short = registryOf(parsed) + "/" + short
	} else if strings.Count(short, "/") == 1 {
		short = strings.TrimPrefix(short, "library/")
	}
	if _, pinned := parsed.(name.Digest); pinned {
		return short + "@" + parsed.Identifier(), nil
	}
	return strings.TrimSuffix(short+":"+parsed.Identifier(), ":"+name.DefaultTag), nil
}

// Registry returns the registry that Pull contacts for ref, as it is written in
// the image_registries setting.
func Registry(ref string) (string, error) {
	parsed, err := parseReference(ref)
	if err != nil {
		return "", err
	}
	return registryOf(parsed), nil
}

func registryOf(ref name.Reference) string {
	if registry := ref.Context().RegistryStr(); registry != name.DefaultRegistry {
		return registry
	}
	return dockerHub
}

func splitRegistry(ref string) (registry, rest string) {
	first, rest, ok := strings.Cut(ref, "/")
	if ok && (first == "localhost" || strings.ContainsAny(first, ".:")) {
		return strings.ToLower(first), rest
	}
	return dockerHub, ref
}

func parseReference(ref string) (name.Reference, error) {
	registry, rest := splitRegistry(strings.TrimSpace(ref))
	if registry == "registry-1.docker.io" {
		registry = dockerHub
	}
	var options []name.Option
	if isLoopback(registry) {
		options = append(options, name.Insecure)
	}
	parsed, err := name.ParseReference(registry+"/"+rest, options...)
	if err == nil && wellFormed().MatchString(rest) && strings.Trim(registry, ".:") == registry {
		return parsed, nil
	}
	return nil, fmt.Errorf("%q is not an image name; write it as [registry/]name[:tag], with the name in lower case, like python:3.13 or ghcr.io/owner/app", ref)
}
