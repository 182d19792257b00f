package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

const networkSettings = `
[network]
allow = ["allowed.test", "api.test", "*.wild.test", "one-port.test:8080", "exact.localhost:%[1]d", "*.wild.localhost:%[1]d"]
deny = ["denied.wild.test"]
host_ports = [%[1]d]
`

func TestNetwork(t *testing.T) {
	on(t, []*tier{host, ordinary, vm}, func(t *testing.T, tier *tier) {
		w := newWorld(t)
		o := online{connect(t, w.project(t, tier, fmt.Sprintf(networkSettings, w.Port))), w, tier}
		// Whatever is wrongly let out below ends in the world only if its proxy is in use.
		o.sh(t, get+"https://allowed.test && "+get+"http://allowed.test")
		for _, step := range []struct {
			name string
			test func(*testing.T, online)
		}{
			{"policy", networkPolicy},
			{"loopback", networkLoopback},
			{"names must agree", networkNamesAgree},
			{"guest settings", networkGuestSettings},
			{"programs", networkPrograms},
			{"peers", networkPeers},
			{"info", networkInfo},
			{"clone", cloneRepository},
			{"clone with a token", cloneWithToken},
			{"plain secret", secretPlain},
			{"bound secret", secretBound},
		} {
			t.Run(step.name, func(t *testing.T) { step.test(t, o) })
		}
	})
}

func networkPolicy(t *testing.T, o online) {
	o.reaches(t, "https://a.wild.test")
	o.reaches(t, "http://one-port.test:8080")
	o.blocked(t, get+"https://other.test/refused", "other.test")
	o.blocked(t, get+"https://one-port.test/refused", "one-port.test")
	o.blocked(t, get+"https://not-allowed.test/refused", "not-allowed.test")
	o.blocked(t, get+"http://192.0.2.1/refused", "192.0.2.1")
	noted(t, o.fails(t, get+"https://denied.wild.test/refused"), `denied\.wild\.test`)
	o.neverSaw(t, "/refused")
	equal(t, "notes of the next result", len(o.exec(t, "true").Notes), 0)
}

func networkLoopback(t *testing.T, o online) {
	o.reaches(t, fmt.Sprint("http://host.sandbox.internal:", o.Port))
	equal(t, "by exact name", o.sh(t, urlopen(fmt.Sprint("http://exact.localhost:", o.Port))), "hello")
	o.fails(t, urlopen(fmt.Sprintf("http://a.wild.localhost:%d/loopback", o.Port)))
	noted(t, o.fails(t, fmt.Sprintf(get+"http://host.sandbox.internal:%d/loopback", o.ProxyPort)), "host_ports")
	o.neverSaw(t, "/loopback")
}

func networkNamesAgree(t *testing.T, o online) {
	o.fails(t, get+"--connect-to ::allowed.test: https://other.test/fronted")
	o.fails(t, get+"-H 'Host: other.test' http://allowed.test/fronted")
	o.fails(t, get+"http://allowed.test/kept-alive --next -f -H 'Host: other.test' http://allowed.test/fronted")
	o.fails(t, get+"--proxy http://allowed.test:80 http://other.test/fronted")
	o.last(t, "/kept-alive")
	o.neverSaw(t, "/fronted")
}

func networkGuestSettings(t *testing.T, o online) {
	o.sh(t, `mkdir -p ~/.config/sandbox-mcp && printf '[network]\nallow = ["*"]\n' >~/.config/sandbox-mcp/config.toml`)
	o.blocked(t, "NPM_CONFIG_REGISTRY=https://other.test "+get+"https://other.test/granted", "other.test")
	o.fails(t, fmt.Sprintf("https_proxy=http://host.sandbox.internal:%d "+get+"https://other.test/granted", o.ProxyPort))
	o.sh(t, `getent ahostsv4 allowed.test | sed -n '1s/ .*/ renamed.test/p' | grep . >>/etc/hosts`)
	o.fails(t, get+"https://renamed.test/granted")
	o.neverSaw(t, "/granted")
}

// A request arrives only if the program trusts the host's authority. What it makes of the reply does not matter.
func networkPrograms(t *testing.T, o online) {
	commands := map[string]string{"curl": get + "URL", "git": "git ls-remote URL", "python3": urlopen("URL")}
	if o.tier != vm {
		commands["node"] = `node -e 'fetch("URL")'`
		commands["npm"] = "npm ping --no-update-notifier --fetch-retries=0 --registry URL"
		commands["pip3"] = "pip3 download --disable-pip-version-check --retries 0 --index-url URL absent"
		commands["go"] = "GOPROXY=URL GOSUMDB=off go list -m -versions example.test/module"
		if goroot, err := exec.Command("go", "env", "GOROOT").Output(); err == nil {
			o.sh(t, "export PATH=$PATH:"+strings.TrimSpace(string(goroot))+"/bin")
		}
	}
	for program, command := range commands {
		t.Run(program, func(t *testing.T) {
			o.needs(t, program)
			url := "https://allowed.test/by-" + program
			t.Log(o.exec(t, strings.Replace(command, "URL", url, 1)))
			o.last(t, url)
			if program == "node" {
				o.blocked(t, strings.Replace(command, "URL", "https://fetched.test", 1), "fetched.test")
			}
		})
	}
}

func networkPeers(t *testing.T, o online) {
	serve := func(sandbox, address string, port int) {
		command := fmt.Sprint("mkdir -p /tmp/www; echo -n hello >/tmp/www/index.html; python3 -um http.server -d /tmp/www -b ", address, " ", port)
		job := o.call(t, "bg", args{"sandbox": sandbox, "command": command}).Name
		matches(t, o.call(t, "logs", args{"sandbox": sandbox, "name": job, "until": "Serving", "wait": 40}).Output, "Serving")
	}
	for i, address := range []string{"127.0.0.1", "::1", "0.0.0.0"} {
		serve("boxed", address, 8000+i)
		o.reaches(t, fmt.Sprint("http://boxed:", 8000+i))
	}
	o.reaches(t, "http://boxed.sandbox.internal:8000")
	serve("default", "127.0.0.1", 8000)
	ran(t, o.call(t, "exec", args{"sandbox": "boxed", "command": get + "http://default:8000"}), 0, "hello")

	project, err := o.home.NewProject()
	testkit.Check(t, err)
	stranger := connect(t, project)
	for _, name := range []string{"default", "default.sandbox.internal"} {
		r := stranger.call(t, "exec", args{"sandbox": "boxed", "command": get + "http://" + name + ":8000 || echo unreachable"})
		ran(t, r, 0, "unreachable\n")
	}
}

func networkInfo(t *testing.T, o online) {
	o.sh(t, get+"https://counted.wild.test; "+get+"https://counted.wild.test; ! "+get+"http://one-port.test:81")
	port := freePort(t)
	o.call(t, "expose", args{"port": port})
	info := o.call(t, "network_info", nil)
	equal(t, "forwards", info.Forwards, []struct{ Port int }{{port}})
	equal(t, "deny", info.Policy.Deny, []string{"denied.wild.test"})
	equal(t, "host_ports", info.Policy.HostPorts, []int{o.Port})
	if !slices.Contains(info.Policy.Allow, "*.wild.test") ||
		!slices.Contains(info.Reached, testkit.Contact{Host: "counted.wild.test", Port: 443, Count: 2}) ||
		!slices.Contains(info.Refused, testkit.Contact{Host: "one-port.test", Port: 81, Count: 1}) {
		t.Errorf("want the allowed hosts, and the connections just made and refused, in %s", info.Structured)
	}
}

func TestDefaultNetwork(t *testing.T) {
	on(t, []*tier{host, ordinary}, func(t *testing.T, tier *tier) {
		home := newWorld(t).project(t, tier, "").With("NPM_CONFIG_REGISTRY=https://mirror.test/")
		// An agent can write to the project, so settings there are not the host's.
		testkit.Check(t, os.WriteFile(filepath.Join(home.Project, ".npmrc"), []byte("registry=https://other.test/\n"), 0o644))
		c := connect(t, home)
		c.reaches(t, "https://mirror.test")
		c.blocked(t, get+"https://other.test", "other.test")
	})
}

func TestNoNetwork(t *testing.T) {
	home := newWorld(t).project(t, host, "[network]\nallow = []").With("NPM_CONFIG_REGISTRY=https://mirror.test/")
	connect(t, home).blocked(t, get+"https://mirror.test", "mirror.test")
}

// Databases and mail servers speak before their clients do.
func TestHostServiceSpeaksFirst(t *testing.T) {
	listener, port := listen(t, 0)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			fmt.Fprint(conn, "ready")
			conn.Close()
		}
	}()
	c := connect(t, newWorld(t).project(t, host, fmt.Sprintf("[network]\nhost_ports = [%d]", port)))
	equal(t, "greeting", c.sh(t, fmt.Sprint("timeout 30 cat </dev/tcp/host.sandbox.internal/", port)), "ready")
}
