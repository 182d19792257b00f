package agentbin

import (
	"io"
	"os"
	"strings"
	"testing"
)

// sealedText seals an agent whose program is its id.
func sealedText(t *testing.T, id string) *os.File {
	t.Helper()
	f, err := Agent{ID: id, Open: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(id)), nil }}.Sealed()
	if err != nil {
		t.Fatal(err)
	}
	if text, err := io.ReadAll(io.NewSectionReader(f, 0, 100)); err != nil || string(text) != id {
		t.Fatalf("the file of agent %q holds %q, %v", id, text, err)
	}
	return f
}

func TestOnlyTheSameAgentIsInherited(t *testing.T) {
	old := sealedText(t, "ab")
	sealedText(t, "other")
	if Inherit(old); sealedText(t, "ab") != old {
		t.Error("the inherited file was not used")
	}
	if Inherit(old); sealedText(t, "a") == old {
		t.Error("another agent's file was used")
	}
}

func TestASealedAgentOutlastsWhatItsOwnerDoes(t *testing.T) {
	first := sealedText(t, "agent")
	if _, err := first.WriteAt([]byte("x"), 0); err == nil {
		t.Error("the file took a write")
	}
	if sealedText(t, "agent") != first {
		t.Error("an intact file was not shared")
	}
	if err := first.Chmod(0); err != nil {
		t.Fatal(err)
	}
	if info, err := sealedText(t, "agent").Stat(); err != nil || info.Mode()&0o111 != 0o111 {
		t.Errorf("after a chmod the next container gets a file that it cannot run: %v, %v", info.Mode(), err)
	}
}
