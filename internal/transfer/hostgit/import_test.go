package hostgit

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func emptyRepository(t testing.TB) *Repository {
	testkit.Check(t, testkit.Need("git"))
	dir := t.TempDir()
	_, err := call{dir: dir}.git(t.Context(), "init", "--object-format=sha1")
	testkit.Check(t, err)
	r, err := Find(t.Context(), dir)
	testkit.Check(t, err)
	return r
}

// The kinds of object in a pack.
const commitObject, treeObject, blobObject, deltaObject = 1, 2, 3, 7

func object(kind byte, base, content []byte) []byte {
	packed := bytes.NewBuffer(append(binary.AppendUvarint([]byte{0x80 | kind<<4 | byte(len(content)&15)}, uint64(len(content)>>4)), base...))
	w := zlib.NewWriter(packed)
	_, _ = w.Write(content) // to memory
	w.Close()
	return packed.Bytes()
}

func nameOf(kind string, content []byte) []byte {
	sum := sha1.Sum(fmt.Appendf(nil, "%s %d\x00%s", kind, len(content), content))
	return sum[:]
}

func packOf(objects ...[]byte) *bytes.Reader {
	pack := append(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(objects))), bytes.Join(objects, nil)...)
	sum := sha1.Sum(pack)
	return bytes.NewReader(append(pack, sum[:]...))
}

func TestASmallPackCannotClaimTheHostsMemory(t *testing.T) {
	const piece, pieces = 64 << 10, 520<<20/(64<<10) + 1
	base := make([]byte, piece)
	delta := binary.AppendUvarint(binary.AppendUvarint(nil, piece), piece*pieces)
	delta = append(delta, bytes.Repeat([]byte{0x80}, pieces)...) // each copies the whole base
	pack := packOf(object(blobObject, nil, base), object(deltaObject, nameOf("blob", base), delta))
	_, err := emptyRepository(t).Import(t.Context(), t.TempDir(), pack, strings.Repeat("0", 40), "sandbox/a")
	if err == nil || !strings.Contains(err.Error(), "over limit") {
		t.Errorf("got %v", err)
	}
}

// Whatever a commit and its tree hold, a pack that is taken leaves a sound repository, and one that is refused leaves nothing.
func FuzzImport(f *testing.F) {
	const signed = "author a <a@b> 0 +0000\ncommitter a <a@b> 0 +0000\n\nmessage"
	for _, name := range []string{"100644 file", "100644 ..", "120000 .gitmodules", "100644 .GIT"} {
		f.Add(name, signed)
	}
	f.Add("100644 file", "parent "+strings.Repeat("1", 40)+"\n"+signed)
	f.Fuzz(func(t *testing.T, entry, rest string) {
		tree := fmt.Appendf(nil, "%s\x00%s", entry, nameOf("blob", nil))
		commit := fmt.Appendf(nil, "tree %x\n%s", nameOf("tree", tree), rest)
		pack := packOf(object(commitObject, nil, commit), object(treeObject, nil, tree), object(blobObject, nil, nil))
		r := emptyRepository(t)
		_, refused := r.Import(t.Context(), t.TempDir(), pack, fmt.Sprintf("%x", nameOf("commit", commit)), "sandbox/a")
		if refused != nil && entry == "100644 file" && rest == signed {
			t.Fatal(refused)
		}
		_, err := r.git(t.Context(), "fsck", "--strict")
		testkit.Check(t, err)
		if objects, _ := r.git(t.Context(), "cat-file", "--batch-all-objects", "--batch-check"); refused != nil && objects != "" {
			t.Errorf("a refused pack left %s", objects)
		}
	})
}
