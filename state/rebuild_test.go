package state

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// filled returns a store that has seen additions and removals, and what it holds.
func filled(t *testing.T) (*Store, []Image) {
	s := Open(t.TempDir())
	check(t, s.Update(t.Context(), func(tx Tx) error {
		for i := range 200 {
			check(t, Images.Put(tx, Image{Key: Key{"/café", fmt.Sprint("image-", i)}, Size: int64(i)}))
		}
		return nil
	}))
	check(t, Images.Delete(t.Context(), s, Key{"/café", "image-7"}))
	check(t, Images.Write(t.Context(), s, storedImage))
	images, err := Images.List(t.Context(), s, "")
	check(t, err)
	return s, images
}

func TestADamagedFileIsSetAsideAndRebuilt(t *testing.T) {
	original, want := filled(t)
	whole, err := os.ReadFile(original.path)
	check(t, err)
	headers := 2 * os.Getpagesize()
	rapid.Check(t, func(r *rapid.T) {
		dir := t.TempDir()
		check(t, os.CopyFS(dir, os.DirFS(filepath.Dir(original.path))))
		s := Open(dir)
		from := rapid.SampledFrom([]int{0, 1, headers, headers + 9}).Draw(r, "from")
		noise := rapid.SliceOfN(rapid.Byte(), 0, 64).Draw(r, "noise") // none cuts the file short
		damaged := slices.Concat(whole[:from], bytes.Repeat(noise, len(whole)/max(1, len(noise))))
		check(t, os.WriteFile(s.path, damaged, 0o600))

		if rapid.Bool().Draw(r, "write first") {
			if err := Images.Write(t.Context(), s, storedImage); err != nil {
				r.Fatal(err)
			}
		}
		got, err := Images.List(t.Context(), s, "")
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			r.Fatalf("%v (-want +got):\n%s", err, diff)
		}
		if aside, _ := filepath.Glob(s.path + ".damaged-*"); len(aside) != 1 {
			r.Fatalf("set aside: %v", aside)
		}
	})
}

func TestADeletedFileOrJournalComesBack(t *testing.T) {
	s, want := filled(t)
	check(t, os.Remove(string(s.journal)))
	check(t, Images.Write(t.Context(), s, storedImage))
	check(t, os.Remove(s.path))
	got, err := Images.List(t.Context(), s, "")
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestDamageWithNoJournalIsNotTakenForAnEmptyState(t *testing.T) {
	s, _ := filled(t)
	check(t, os.Remove(string(s.journal)))
	check(t, os.WriteFile(s.path, []byte("damaged"), 0o600))
	if _, err := Images.List(t.Context(), s, ""); err == nil || !strings.Contains(err.Error(), "backup") {
		t.Errorf("got %v", err)
	}
}

func TestTheJournalDoesNotGrowWithUse(t *testing.T) {
	s := Open(t.TempDir())
	large := Image{Key: Key{Name: "large"}, Digest: strings.Repeat("x", 8<<10)}
	for range 500 {
		check(t, Images.Write(t.Context(), s, large))
	}
	if info, err := os.Stat(string(s.journal)); err != nil || info.Size() > 2<<20 {
		t.Errorf("got %v, %v", info, err)
	}
}
