package egress

import (
	"slices"
	"strings"

	"sandbox-mcp/internal/egress/mirror"
	"sandbox-mcp/internal/egress/rule"
)

// The presets name only domains whose DNS their operators control, which is
// why they may be trusted with private addresses.
const (
	packageHosts = `*.debian.org *.ubuntu.com *.alpinelinux.org
		*.fedoraproject.org *.centos.org *.rockylinux.org *.almalinux.org
		pypi.org *.pypi.org *.pythonhosted.org *.npmjs.org *.npmjs.com *.yarnpkg.com
		*.golang.org crates.io *.crates.io *.rust-lang.org *.rustup.rs`
	codeHosts = `github.com *.github.com *.githubusercontent.com *.githubassets.com
		gitlab.com *.gitlab.com *.gitlab-static.net bitbucket.org *.bitbucket.org
		codeberg.org *.codeberg.org sr.ht *.sr.ht`
)

func presetGrants(hosts string) (preset grants) {
	for host := range strings.FieldsSeq(hosts) {
		r, _ := rule.Parse(host) // a constant
		for _, r.Port = range []int{httpPort, httpsPort} {
			preset = append(preset, grant{r, private})
		}
	}
	return preset
}

func packageGrants() grants {
	preset := presetGrants(packageHosts)
	for _, m := range mirror.Find() {
		if preset.reach(m.Host, m.Port) == nowhere {
			preset = append(preset, grant{rule.For(m.Host, m.Port), loopback})
		}
	}
	return preset
}

// MirrorEnv returns PIP_INDEX_URL, NPM_CONFIG_REGISTRY, GOPROXY and
// RUSTUP_DIST_SERVER as NAME=value, for those that the host points at a mirror
// which a guest can use. They hold no credentials.
func MirrorEnv() []string {
	registries := presetGrants(packageHosts)
	mirrors := slices.DeleteFunc(mirror.Find(), func(m mirror.Mirror) bool { return leastReach(m.Host) >= loopback })
	var env []string
	for _, variable := range []string{mirror.Pip, mirror.NPM, mirror.Go, mirror.Rustup} {
		var urls []string
		custom := false
		for _, m := range mirrors {
			if m.Variable == variable {
				urls = append(urls, m.URL)
				custom = custom || registries.reach(m.Host, m.Port) == nowhere
			}
		}
		if custom {
			env = append(env, variable+"="+strings.Join(urls, ","))
		}
	}
	return env
}
