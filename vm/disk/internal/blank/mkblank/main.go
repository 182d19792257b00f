// Mkblank makes the empty file system that package blank embeds. It needs
// mke2fs, and one version of that always gives the same bytes.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"sandbox-mcp/vm/disk/internal/blank"
)

// features make growing cheap. meta_bg needs no reserved descriptor blocks,
// and uninit_bg leaves new groups unwritten. metadata_csum would do that too,
// but makes an emulated grow seven to ten times slower.
const features = "none,has_journal,extent,ext_attr,dir_index,dir_nlink,filetype,extra_isize," +
	"large_file,huge_file,sparse_super,flex_bg,meta_bg,uninit_bg"

// uuid names the file system and seeds its directory hashes.
const uuid = "5a9db0c5-6d63-4b1a-8e47-626c616e6b00"

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: mkblank FILE")
	}
	if err := generate(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func generate(out string) error {
	dir, err := os.MkdirTemp("", "mkblank")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "ext4")
	cmd := exec.Command("/sbin/mke2fs", "-q", "-t", "ext4", "-O", features, "-U", uuid,
		"-b", strconv.Itoa(blank.BlockSize),
		"-I", "256", "-i", "8192", // an inode for every 8 KiB, as trees of small files need
		"-m", "0",
		"-G", "256", // a grow takes one step for each 256 groups, or 32 GiB
		"-J", "size=16",
		"-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard,root_owner=0:0,hash_seed="+uuid,
		path, strconv.Itoa(blank.Size/blank.BlockSize))
	cmd.Env = []string{"E2FSPROGS_FAKE_TIME=1700000000"}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("mke2fs: %w: %s", err, output)
	}
	image, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	packed, err := blank.Pack(image)
	if err != nil {
		return err
	}
	return os.WriteFile(out, packed, 0o644)
}
