package transfer

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"sandbox-mcp/internal/plural"
	"sandbox-mcp/internal/transfer/base"
	"sandbox-mcp/internal/tree"
)

// version is one side of a change.
type version struct {
	tree.State
	content []byte // nil if it is not at hand
}

// gitMode is the mode as git writes it, but with every permission bit.
func (v version) gitMode() string {
	return fmt.Sprintf("%06o", map[tree.Kind]uint32{tree.File: 0o100000, tree.Folder: 0o40000, tree.Link: 0o120000}[v.Kind]|v.Mode)
}

func (v version) text() (text []byte, ok bool) {
	if v.Kind != tree.File {
		return []byte(v.Target), true
	}
	return v.content, v.Size == 0 || v.content != nil && base.IsText(v.content)
}

// patch writes changes in git's format, or a line for each.
type patch struct {
	stat bool

	out                   bytes.Buffer
	files, added, removed int
}

func (p *patch) add(name string, old, now version) {
	if old.Kind != now.Kind && old.Kind != tree.Absent && now.Kind != tree.Absent {
		p.add(name, old, version{})
		p.add(name, version{}, now)
		return
	}
	p.files++
	from, to := patchName("a/", name), patchName("b/", name)
	header, letter := fmt.Sprintf("diff --git %s %s\n", from, to), "M"
	switch {
	case old.Kind == tree.Absent:
		header, from, letter = header+"new file mode "+now.gitMode()+"\n", "/dev/null", "A"
	case now.Kind == tree.Absent:
		header, to, letter = header+"deleted file mode "+old.gitMode()+"\n", "/dev/null", "D"
	case old.Mode != now.Mode:
		header += fmt.Sprintf("old mode %s\nnew mode %s\n", old.gitMode(), now.gitMode())
	}
	body, summary := p.compare(old, now, from, to)
	switch {
	case old.Kind == tree.Folder || now.Kind == tree.Folder:
		// A patch has no words for a folder, and passes over a line like this.
		fmt.Fprintf(&p.out, "%s %s/ | folder, mode %o\n", letter, quoted(name), cmp.Or(now.State, old.State).Mode)
	case !p.stat:
		p.out.WriteString(header + body)
	case letter == "M" && old.Mode != now.Mode:
		fmt.Fprintf(&p.out, "M %s | %s, mode %o to %o\n", quoted(name), summary, old.Mode, now.Mode)
	default:
		fmt.Fprintf(&p.out, "%s %s | %s\n", letter, quoted(name), summary)
	}
}

func (p *patch) compare(old, now version, from, to string) (body, summary string) {
	before, hasBefore := old.text()
	after, hasAfter := now.text()
	if old.Digest == now.Digest && old.Target == now.Target || old.Size+now.Size == 0 && old.Target == now.Target {
		return "", "+0 -0"
	}
	if !hasBefore || !hasAfter {
		return fmt.Sprintf("Binary files %s and %s differ\n", from, to), fmt.Sprintf("binary or large, %d to %d bytes", old.Size, now.Size)
	}
	_, hunks, _ := strings.Cut(string(diff.Diff("", before, "", after)), "\n@@")
	added, removed := strings.Count(hunks, "\n+"), strings.Count(hunks, "\n-")
	p.added, p.removed = p.added+added, p.removed+removed
	return fmt.Sprintf("--- %s\n+++ %s\n@@%s", endOfName(from), endOfName(to), hunks), fmt.Sprintf("+%d -%d", added, removed)
}

// patchName quotes as git does, so that no name can pass for a line of the patch.
func patchName(side, name string) string {
	name = side + strings.TrimPrefix(name, "/")
	if quoted(name) == name && !strings.ContainsAny(name, `"\`) {
		return name
	}
	escaped := []byte{'"'}
	for _, b := range []byte(name) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			escaped = fmt.Appendf(escaped, `\%03o`, b)
		} else {
			escaped = append(escaped, b)
		}
	}
	return string(escaped) + `"`
}

// endOfName adds the tab without which patch(1) ends a name at its first space.
func endOfName(name string) string {
	if strings.Contains(name, " ") {
		return name + "\t"
	}
	return name
}

func (p *patch) finish() []byte {
	if p.stat && p.files > 0 {
		fmt.Fprintf(&p.out, "%d changed, %s added, %d removed\n", p.files, plural.Of(p.added, "line"), p.removed)
	}
	return p.out.Bytes()
}
