package e2e

import (
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func (c *client) setSecret(t *testing.T, name, value string, flags ...string) {
	t.Helper()
	_, err := c.home.Feed(value+"\n", append([]string{"secret", "set", name}, flags...)...)
	testkit.Check(t, err)
}

// unmasked returns what a command really prints, by way of an encoding that masking does not know.
func (c *client) unmasked(t *testing.T, command string) string {
	t.Helper()
	output, err := hex.DecodeString(c.sh(t, "{ "+command+"; } >/tmp/unmasked && od -An -vtx1 /tmp/unmasked | tr -d ' \n'"))
	testkit.Check(t, err)
	return string(output)
}

func marker(name string) string { return `\[masked:` + name + `:\w+\]` }

func secretPlain(t *testing.T, o online) {
	const value = "plain/secret+value=4f9a"
	const split = `printf %s "${PLAIN%+*}"; sleep 0.2; echo "+${PLAIN#*+}"`
	o.setSecret(t, "PLAIN", value)
	equal(t, "the variable", o.unmasked(t, `printf %s "$PLAIN"`), value)

	for _, command := range []string{
		`echo "$PLAIN"`,
		`echo "$PLAIN" >&2`,
		`printf %s "$PLAIN" | base64`,
		`printf a:%s "$PLAIN" | base64`,
		`printf user%s. "$PLAIN" | base64`,
		"echo " + url.QueryEscape(value),
		split,
	} {
		r := o.exec(t, command)
		matches(t, r.Stdout+r.Stderr, marker("PLAIN"))
		// A word of the value, and its base64 at each alignment.
		lacks(t, command, r.Text+string(r.Structured), "secret", "c2VjcmV0", "NlY3Jld", "zZWNyZX")
	}

	o.sh(t, "echo "+value+" >/workspace/key")
	job := o.call(t, "bg", args{"command": split}).Name
	for what, text := range map[string]string{
		"a job's log":      o.awaitJob(t, job).Text,
		"read_file":        o.read(t, "key"),
		"history":          o.call(t, "history", nil).Text,
		"the audit log":    o.cli(t, "audit"),
		"sandbox-mcp exec": o.cli(t, "exec", "--", split),
		"sandbox-mcp call": o.cli(t, "call", "read_file", "path=key"),
	} {
		matches(t, text, marker("PLAIN"))
		lacks(t, what, text, value, url.QueryEscape(value))
	}
	lacks(t, "env", o.call(t, "env", nil).Text, value)

	masked := o.read(t, "key")
	o.refuses(t, "write_file", args{"path": "key", "content": masked}, "PLAIN")
	o.refuses(t, "write_file", args{"path": "key", "content": base64.StdEncoding.EncodeToString([]byte(masked)), "encoding": "base64"}, "PLAIN")
	o.refuses(t, "batch_write", args{"files": args{"key": masked}}, "PLAIN")
	o.refuses(t, "edit_file", args{"path": "key", "old": "\n", "new": masked}, "PLAIN")
	equal(t, "the file", o.unmasked(t, "cat /workspace/key"), value+"\n")
}

func secretBound(t *testing.T, o online) {
	const value = "bound-secret-value-71c3"
	o.setSecret(t, "BOUND", value, "--host", "api.test")
	placeholder := o.unmasked(t, `printf %s "${BOUND:?}"`)
	lacks(t, "the guest's variable", placeholder, value)

	const bearer = `-H "Authorization: Bearer $BOUND" -H "Other: $BOUND" `
	for url, want := range map[string]string{
		"https://api.test/echo":     value,
		"http://api.test/echo":      placeholder,
		"https://allowed.test/echo": placeholder,
	} {
		reply := o.unmasked(t, get+"-i "+bearer+url)
		lacks(t, "the reply from "+url, reply, value)
		equal(t, "times that the reply holds the placeholder", strings.Count(reply, placeholder), 2)
		header := o.last(t, url).Header
		equal(t, "headers sent to "+url, []string{header.Get("Authorization"), header.Get("Other")}, []string{"Bearer " + want, placeholder})
	}

	reply := o.unmasked(t, get+`-i -u "me:$BOUND" https://api.test/echo`)
	request := http.Request{Header: o.last(t, "/echo").Header}
	user, password, _ := request.BasicAuth()
	equal(t, "Basic authentication", user+":"+password, "me:"+value)
	lacks(t, "the reply to Basic authentication", reply, request.Header.Get("Authorization"))

	o.fails(t, get+bearer+"-H 'Host: allowed.test' https://api.test/misdirected")
	o.neverSaw(t, "/misdirected")

	const issuer = " 2>&1 | grep issuer:"
	matches(t, o.sh(t, get+"-v https://allowed.test"+issuer), testkit.AuthorityName)
	lacks(t, "the certificate of a bound host", o.sh(t, get+"-v https://api.test"+issuer), testkit.AuthorityName)
}

func TestSecretsBelongToAProject(t *testing.T) {
	const value, show = "project-secret-value", `echo "${KEY-unset}"`
	c := connect(t, host.project(t))
	c.setSecret(t, "KEY", value)
	matches(t, c.sh(t, show), marker("KEY"))
	list := c.cli(t, "secret", "ls")
	matches(t, list, "KEY")
	lacks(t, "the list", list, value)
	equal(t, "in another project", connect(t, host.project(t)).sh(t, show), "unset")

	info, err := os.Stat(filepath.Join(c.home.Dir, "state", "state.db"))
	testkit.Check(t, err)
	equal(t, "mode of the file that holds secrets", info.Mode().Perm(), 0o600)

	c.cli(t, "secret", "rm", "KEY")
	equal(t, "after rm", c.sh(t, show), "unset")
}
