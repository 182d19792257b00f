package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

const cutMarker = `\[\.\.\. (\d+) bytes omitted; the whole output is in (\S+) \.\.\.\]`

func TestRules(t *testing.T) {
	steps{
		{"arguments as strings", rulesStringArguments},
		{"text is complete", rulesText},
		{"long output", rulesLongOutput},
		{"long command", rulesLongCommand},
		{"progress and cancellation", rulesProgressAndCancellation},
	}.run(t, drivers...)
}

func rulesStringArguments(t *testing.T, c *client) {
	c.call(t, "batch_write", args{"files": `{"strings": "a a"}`})
	equal(t, "replaced", c.call(t, "edit_file", args{"path": "strings", "old": "a", "new": "5", "all": "true"}).Replaced, 2)
	ran(t, c.call(t, "exec", args{"command": "cat strings -", "timeout": "30", "stdin": "[1]"}), 0, "5 5[1]")
	c.refuses(t, "exec", args{"command": "true", "timeout": "soon"}, "timeout")
	c.refuses(t, "exec", args{}, "command")
}

func rulesText(t *testing.T, c *client) {
	matches(t, c.exec(t, "echo out$((1+1)); echo err$((1+2)) >&2; exit 42").Text, "out2", "err3", `\b42\b`)
}

func rulesLongOutput(t *testing.T, c *client) {
	const maxOutput, whole = 30000, 588895
	output := c.exec(t, "seq 100000").Stdout
	matches(t, output, "^1\n2\n", "\n99999\n100000\n$")
	cut := regexp.MustCompile(cutMarker).FindStringSubmatch(output)
	if cut == nil {
		t.Fatalf("no marker in %d bytes of output", len(output))
	}
	omitted, _ := strconv.Atoi(cut[1])
	kept := len(output) - len(cut[0])
	// Up to two newlines may set the marker off.
	if extra := kept + omitted - whole; kept > maxOutput+2 || extra < 0 || extra > 2 {
		t.Errorf("of %d bytes, %d are kept and %d said to be omitted", whole, kept, omitted)
	}
	c.sh(t, "seq 100000 | cmp - "+cut[2])
}

func rulesLongCommand(t *testing.T, c *client) {
	hasty := connect(t, c.home.With("SANDBOX_MCP_REPLY_WITHIN=1s"))
	r := hasty.exec(t, "echo early; "+untilExists("finish")+"; echo late; exit 3")
	ran(t, r, -1, "early\n")
	matches(t, string(r.Structured), `"exit_code":null`, `"timed_out":false`)
	matches(t, r.Text, regexp.QuoteMeta(r.Job))
	equal(t, "running after logs' longest wait", hasty.call(t, "logs", args{"name": r.Job, "wait": 600, "until": "never"}).Running, true)

	c.sh(t, "touch finish")
	logs := c.awaitJob(t, r.Job)
	matches(t, logs.Output, "late")
	equal(t, "exit code", logs.Exit(), 3)

	r = hasty.exec(t, "sh -c 'echo $$ >endless; exec sleep 600'")
	equal(t, "exit code", c.call(t, "kill", args{"name": r.Job}).Exit(), 143)
	c.await(t, gone("endless"))

	r = hasty.call(t, "exec", args{"command": "sleep 600", "timeout": 2})
	equal(t, "exit code of a job that timed out", c.awaitJob(t, r.Job).Exit(), 124)
}

func rulesProgressAndCancellation(t *testing.T, c *client) {
	before := c.Progress.Load()
	cancel := c.beginCancellable(t, "exec", args{"command": "sh -c 'echo $$ >cancelled; exec sleep 600'"})
	eventually(t, "progress", func() bool { return c.Progress.Load() > before })
	c.await(t, "[ -s cancelled ]")
	cancel()
	c.await(t, gone("cancelled"))
}

func TestReadsCreateNothing(t *testing.T) {
	c := connect(t, host.project(t))
	for tool, a := range map[string]args{
		"logs": {"name": "job"}, "read_file": {"path": "file"}, "stats": nil, "history": nil,
		"status": nil, "health": nil, "images": nil,
	} {
		_, err := c.try(t.Context(), tool, a)
		testkit.Check(t, err)
		equal(t, "sandboxes after "+tool, c.states(t), map[string]string{})
	}
}

func TestToolDeclarations(t *testing.T) {
	reads := strings.Fields("read_file logs status list_all health stats history images")
	writes := strings.Fields("exec python write_file edit_file batch_write env bg send kill expose unexpose create reset destroy")
	missing := slices.Concat(reads, writes)
	for tool, err := range connect(t, host.project(t)).MCP.Tools(t.Context(), nil) {
		testkit.Check(t, err)
		missing = slices.DeleteFunc(missing, func(name string) bool { return name == tool.Name })
		if tool.Description == "" || tool.Annotations == nil {
			t.Fatalf("%s lacks a description or annotations", tool.Name)
		}
		if readOnly := tool.Annotations.ReadOnlyHint; readOnly && slices.Contains(writes, tool.Name) || !readOnly && slices.Contains(reads, tool.Name) {
			t.Errorf("%s has readOnlyHint %v", tool.Name, readOnly)
		}
		checkSchema(t, tool.Name+" input", tool.InputSchema)
		if tool.OutputSchema != nil {
			checkSchema(t, tool.Name+" output", tool.OutputSchema)
		}
	}
	equal(t, "missing tools", missing, []string{})
}

// checkSchema reports what some client or model is known to refuse.
func checkSchema(t *testing.T, where string, value any) {
	t.Helper()
	schema, ok := value.(args)
	if !ok {
		t.Errorf("%s: the schema is %v", where, value)
	}
	if _, list := schema["type"].([]any); list || schema["type"] == "array" && schema["items"] == nil {
		t.Errorf("%s: the type is %v, with items %v", where, schema["type"], schema["items"])
	}
	for key, value := range schema {
		switch key {
		case "anyOf", "oneOf", "allOf", "$ref":
			t.Errorf("%s: uses %s", where, key)
		case "items", "additionalProperties":
			if value != false {
				checkSchema(t, where+"."+key, value)
			}
		case "properties":
			properties, _ := value.(args)
			for name, property := range properties {
				checkSchema(t, fmt.Sprint(where, ".", name), property)
			}
		}
	}
}
