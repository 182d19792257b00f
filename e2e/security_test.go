package e2e

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestSecurityPageCitesTestsThatExist(t *testing.T) {
	var tests []byte
	testkit.Check(t, filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		tests = append(tests, source...)
		return err
	}))
	page, err := os.ReadFile("../docs/security.md")
	testkit.Check(t, err)
	cited := regexp.MustCompile("`((?:Test|Fuzz)\\w+)`").FindAllStringSubmatch(string(page), -1)
	if len(cited) == 0 {
		t.Fatal("the page cites no test")
	}
	for _, name := range cited {
		if !bytes.Contains(tests, []byte("\nfunc "+name[1]+"(")) {
			t.Errorf("there is no %s", name[1])
		}
	}
}
