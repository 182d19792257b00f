package process

import (
	_ "embed" // for the profile
	"fmt"
	"slices"
)

const sandboxExec = "/usr/bin/sandbox-exec"

//go:embed seatbelt.sb
var baseProfile string

// seatbelt returns the command line that runs what follows it under the
// sandbox's profile. Paths are parameters, so no name can change the rules.
// The last rule that matches decides.
func (p plan) seatbelt(program string, home []string) []string {
	var parameters []string
	profile := baseProfile
	rule := func(action, filter, name string, paths []string) {
		for i, path := range paths {
			parameters = append(parameters, "-D", fmt.Sprintf("%s_%d=%s", name, i, path))
			profile += fmt.Sprintf("(%s (%s (param \"%s_%d\")))\n", action, filter, name, i)
		}
	}
	const read = "file-read-data file-read-xattr file-map-executable"
	rule("deny "+read, "subpath", "HOME", slices.DeleteFunc(home, func(path string) bool { return path == "/" }))
	rule("allow "+read, "subpath", "TOOLCHAIN", p.Toolchains)
	rule("deny "+read, "subpath", "PRIVATE", p.Private)
	rule("allow "+read, "literal", "PROGRAM", []string{program})
	rule("allow file-read-data", "literal", "VOLUME", []string{p.volumes().System, p.volumes().Data}) // to add up its files
	rule("allow "+read+" file-write* network-bind network-inbound network-outbound", "subpath", "OWN", p.volumes().Native().All())
	// The host trusts the names of the folders themselves.
	rule("deny file-write-unlink", "literal", "FIXED", p.volumes().Native().All())
	profile += fmt.Sprintf("(allow network-outbound (remote tcp \"localhost:%d\"))\n(allow network-inbound (local tcp \"localhost:%[1]d\"))\n", p.ProxyPort)
	return slices.Concat([]string{sandboxExec, "-p", profile}, parameters, []string{"--"})
}
