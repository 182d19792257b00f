package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestAuditLog(t *testing.T) {
	const command = "echo on the record"
	person := &person{}
	c := connectAs(t, testkit.Dialer{Elicit: person.elicit}, newWorld(t).project(t, host, "[network]\nallow = []"))
	c.sh(t, command)
	// These commands do not spell out the hosts, so only the records of connections can.
	c.fails(t, get+"https://$(echo refused).test")
	person.asks(t, c, "approved.test", "once")
	c.reaches(t, "https://$(echo approved).test")
	c.call(t, "git_clone", args{"repo": "https://approved.test/public/one.git", "path": "one"})
	c.call(t, "destroy", args{"sandbox": "default", "wipe_workspace": true})

	equal(t, "the first command in history", c.call(t, "history", nil).Entries[:1], []testkit.PastCommand{{Command: command}})
	matches(t, c.cli(t, "audit"), command, `refused\.test`, `approv\w* .*approved\.test`, `approved\.test:443`, `one\.git`)
	c.cli(t, "audit", "--verify")

	logs, _ := filepath.Glob(filepath.Join(c.home.Dir, "state", "projects", "*", "audit.jsonl"))
	for _, path := range logs {
		log, err := os.ReadFile(path)
		testkit.Check(t, err)
		testkit.Check(t, os.WriteFile(path, bytes.ReplaceAll(log, []byte("on the record"), []byte("of the record")), 0o600))
	}
	if output, err := c.home.Run("audit", "--verify"); err == nil {
		t.Errorf("the log passed after a change to %q: %s", logs, output)
	}
}
