package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sandbox-mcp/internal/testkit"
)

// snapshotChanges changes a system in each way that a layer must carry. Every tier's image has what it removes.
const snapshotChanges = `set -e
mkdir -p /opt/kept/empty && cd /opt/kept
echo data >file && ln file hard && ln -s /nowhere dangling && mkfifo fifo && echo x >setuid && chmod 4750 setuid
echo odd >.wh.file && echo bytes >"$(printf 'n\377me')" && touch -d '2001-02-03 04:05:06' file
rm "$(readlink -f "$(dirname "$(which env)")")/yes"
echo '10.1.2.3 mine' >>/etc/hosts
cd /workspace`

const snapshotListing = `(cd /opt/kept && stat -c '%N %F %a %h %u' .wh.file * | od -An -c && cat file .wh.file && date -r file +%Y && ! which yes && grep -c mine /etc/hosts)`

func (c *client) snapshots(t *testing.T) map[string]int64 {
	t.Helper()
	list := decode[struct{ Snapshots []testkit.StoredImage }](t, c.call(t, "list_snapshots", nil).Structured)
	sizes := map[string]int64{}
	for _, s := range list.Snapshots {
		sizes[s.Name] = s.Size
	}
	return sizes
}

// storedFiles returns the contents of the files below a folder of the state.
func (c *client) storedFiles(t *testing.T, folder string) (contents []string) {
	t.Helper()
	_ = filepath.WalkDir(filepath.Join(c.home.Dir, "state", folder), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path) // it may just have been collected
			contents = append(contents, string(data))
		}
		return nil
	})
	return contents
}

func TestSnapshots(t *testing.T) { on(t, []*tier{host, ordinary, busybox}, snapshotAndRestore) }

func snapshotAndRestore(t *testing.T, tier *tier) {
	c := connect(t, tier.project(t))
	c.sh(t, snapshotChanges)
	c.sh(t, "export EXPORTED='a b'; echo saved >work")
	c.call(t, "env", args{"action": "set", "key": "SET", "value": "line\nline"})
	want := c.sh(t, snapshotListing)
	job := c.call(t, "bg", args{"command": "sleep 1000", "restart": true}).Name
	c.call(t, "snapshot", args{"snapshot_name": "Base"})
	equal(t, "the job runs on", c.call(t, "logs", args{"name": job}).Running, true)

	c.sh(t, "rm -r /opt/kept; touch /opt/later; echo later >work; touch extra; export EXPORTED=later")
	r := c.call(t, "restore", args{"snapshot_name": "Base"})
	matches(t, r.Text, "/workspace was left alone")
	noted(t, r, "workspace=true", "previous")
	equal(t, "files", c.sh(t, snapshotListing), want)
	equal(t, "variables and workspace", c.sh(t, `test ! -e /opt/later && echo "$EXPORTED $SET" && cat work`), "a b line\nline\nlater")
	c.refuses(t, "logs", args{"name": job}, job)

	c.call(t, "restore", args{"snapshot_name": "previous"})
	equal(t, "what the restore dropped", c.sh(t, "ls /opt/later && test ! -e /opt/kept && echo $EXPORTED"), "/opt/later\nlater")

	c.call(t, "restore", args{"snapshot_name": "Base", "workspace": true})
	equal(t, "restored workspace", c.sh(t, "ls; cat work"), "work\nsaved")

	// A snapshot of a restored sandbox keeps what the first one had, and drops what has gone since.
	c.sh(t, "rm /opt/kept/fifo; unset SET")
	c.call(t, "snapshot", args{"snapshot_name": "second", "workspace": false})
	c.call(t, "delete_snapshot", args{"snapshot_name": "Base"})
	c.call(t, "restore", args{"snapshot_name": "second", "sandbox": "other"})
	check := `test ! -e /opt/kept/fifo && ! which yes && cat /opt/kept/hard && echo "$EXPORTED ${SET-unset}" && ls`
	ran(t, c.execIn(t, "other", check), 0, "data\na b unset\n")
	ran(t, c.call(t, "run", args{"code": check, "image": "second"}), 0, "data\na b unset\n")

	matches(t, c.call(t, "reset", nil).Text, "Base") // whose name has gone
	equal(t, "files after a reset", c.sh(t, snapshotListing), want)
}

func TestSnapshotPrevious(t *testing.T) {
	c := connect(t, busybox.project(t))
	c.refuses(t, "restore", args{"snapshot_name": "previous"}, "no snapshot", "reset")
	c.sh(t, "echo system >/etc/mine; echo work >work")
	noted(t, c.call(t, "reset", args{"wipe_workspace": true}), "previous", "workspace=true")
	c.call(t, "reset", nil) // drops nothing, so it replaces nothing
	equal(t, "listed", c.snapshots(t)["previous"] > 0, true)

	// The wiped workspace is still there for a caller who at first forgets to ask for it.
	noted(t, c.call(t, "restore", args{"snapshot_name": "previous"}), "workspace=true")
	equal(t, "system", c.sh(t, "cat /etc/mine; ls"), "system")
	archive := filepath.Join(c.home.Project, "previous.tar")
	c.cli(t, "image", "export", "previous", archive, "--workspace")
	c.call(t, "restore", args{"snapshot_name": "previous", "workspace": true})
	equal(t, "both", c.sh(t, "cat /etc/mine work"), "system\nwork")

	c.cli(t, "image", "import", "was-previous", archive)
	ran(t, c.call(t, "run", args{"code": "cat /etc/mine work", "image": "was-previous"}), 0, "system\nwork\n")
	c.cli(t, "image", "rm", "was-previous")
}

func TestSnapshotRefusals(t *testing.T) {
	c := connect(t, busybox.project(t))
	job := c.call(t, "bg", args{"command": "sleep 1000"}).Name
	c.sh(t, "echo mine >/etc/mine")
	for _, name := range []string{"", "../x", "a b", "previous", "host"} {
		c.refuses(t, "snapshot", args{"snapshot_name": name}, "name")
	}
	c.refuses(t, "delete_snapshot", args{"snapshot_name": "missing"}, "list_snapshots")
	c.call(t, "snapshot", args{"snapshot_name": "bare", "workspace": false})
	c.call(t, "build_image", args{"name": "no-user", "containerfile": "FROM bare\nUSER nobody-here"})

	c.refuses(t, "restore", args{"snapshot_name": "missing"}, "list_snapshots", "image_registries")
	c.refuses(t, "restore", args{"snapshot_name": "bare", "workspace": true}, "holds no workspace")
	c.refuses(t, "restore", args{"snapshot_name": "no-user"}, "nobody-here", "as it was")
	equal(t, "the job runs on", c.call(t, "logs", args{"name": job}).Running, true)
	equal(t, "file", c.sh(t, "cat /etc/mine"), "mine")

	other := connect(t, busybox.project(t))
	equal(t, "another project's snapshots", other.snapshots(t), map[string]int64{})
	other.refuses(t, "create", args{"sandbox": "default", "image": "bare"}, "not here")
}

func TestSnapshotHoldsNothingOfOursAndNoSecret(t *testing.T) {
	const value = "a-value-that-must-not-be-saved"
	image, err := busyboxImage()
	testkit.Check(t, err)
	c := connect(t, newHome(t, testkit.Options{Config: testkit.Settings("container", image) + "[spawn.default]\n"}))
	c.setSecret(t, "TOKEN", value)
	c.call(t, "bg", args{"command": "echo $TOKEN; sleep 1000"})
	c.sh(t, "export COPY=Bearer:$TOKEN; yes $TOKEN | head -n 5000")
	r := c.call(t, "snapshot", args{"snapshot_name": "clean", "workspace": false})
	noted(t, r, "COPY.*TOKEN")
	equal(t, "the size of an empty tar", r.Size, 1024)

	c.sh(t, "echo key=$TOKEN >.env")
	c.refuses(t, "snapshot", args{"snapshot_name": "dirty"}, "/workspace/.env", "TOKEN")
	stored := strings.Join(c.storedFiles(t, "images"), "\n")
	matches(t, stored, `"rootfs"`) // an image's settings, which would hold the variables
	lacks(t, "the store", stored, value, "SSL_CERT_FILE=/run")
	c.call(t, "restore", args{"snapshot_name": "clean"})
	equal(t, "the secret is given again", c.unmasked(t, "printf %s $TOKEN"), value)
}

func TestSnapshotIsOneMoment(t *testing.T) {
	c := connect(t, busybox.project(t))
	// The system is packed before the workspace, so without a freeze the second number would run ahead.
	c.call(t, "bg", args{"command": "i=0; while :; do i=$((i+1)); echo >>/etc/count; echo >>count; done"})
	c.sh(t, "head -c 20000000 /dev/zero >/etc/filler; "+untilExists("count"))
	c.call(t, "snapshot", args{"snapshot_name": "moment"})
	c.call(t, "restore", args{"snapshot_name": "moment", "workspace": true})
	matches(t, c.sh(t, "echo $(($(wc -l </etc/count) - $(wc -l <count)))"), "^[01]$")
}

func TestSnapshotKeepsChangesToFoldersThatTheAgentUses(t *testing.T) {
	c := connect(t, busybox.project(t))
	c.sh(t, "rm -rf /etc /usr/local; mkdir -p /usr; ln -s /bin /usr/local")
	c.call(t, "snapshot", args{"snapshot_name": "saved"})
	ran(t, c.call(t, "run", args{"code": "test ! -e /etc/passwd && readlink /usr/local", "image": "saved"}), 0, "/bin\n")
}

func TestSnapshotKeepsAttributes(t *testing.T) {
	c := connect(t, host.project(t))
	c.needs(t, "python3")
	const listing = `python3 -c 'import os; print(os.getxattr("/opt/file", "user.note"), os.stat("/opt/file")[4:6], os.stat("/opt/file").st_mtime_ns)'; ls -A /usr/share/perl5`
	c.sh(t, `touch /opt/file; chown 5:6 /opt/file; python3 -c 'import os; os.setxattr("/opt/file", "user.note", b"\0\xff")'`)
	c.sh(t, "rm -rf /usr/share/perl5; mkdir /usr/share/perl5; touch /usr/share/perl5/only") // an opaque folder
	want := c.sh(t, listing)
	c.call(t, "snapshot", args{"snapshot_name": "saved"})
	ran(t, c.call(t, "run", args{"code": listing, "image": "saved"}), 0, want+"\n")
}

func TestKilledRestoreIsWholeOrNotAtAll(t *testing.T) {
	c := connect(t, busybox.project(t))
	names := []string{"one", "two"}
	for _, name := range names {
		c.sh(t, fmt.Sprintf("echo %s | tee /etc/which >which; export WHICH=%[1]s", name))
		c.call(t, "snapshot", args{"snapshot_name": name})
	}
	restore := func(name string) *exec.Cmd {
		return c.home.Command("call", "restore", "workspace=true", "snapshot_name="+name)
	}
	started := time.Now()
	testkit.Check(t, restore("two").Run())
	whole := time.Since(started)
	const kills = 12 // spread over the second half, where the volumes change hands
	for i := range kills {
		cmd := restore(names[i%2])
		testkit.Check(t, cmd.Start())
		time.Sleep(whole/2 + whole/2/kills*time.Duration(i))
		_, _ = cmd.Process.Kill(), cmd.Wait() // it may have finished
		c.cli(t, "stop", "--all")
		matches(t, c.sh(t, "echo $(cat /etc/which which) $WHICH"), "^(one one one|two two two)$")
	}
}

func TestSnapshotOutlivesItsBasesTag(t *testing.T) {
	c := connect(t, prunableHome(t))
	build := func(mark string) {
		image, err := busyboxImage()
		testkit.Check(t, err)
		c.call(t, "build_image", args{"name": "base", "containerfile": fmt.Sprintf("FROM %s\nRUN echo %s >/mark", image, mark)})
	}
	build("old")
	c.call(t, "create", args{"sandbox": "default", "image": "base"})
	c.call(t, "snapshot", args{"snapshot_name": "saved"})
	c.call(t, "destroy", args{"sandbox": "default", "wipe_workspace": true})
	build("new")
	c.cli(t, "prune")
	c.call(t, "restore", args{"snapshot_name": "saved"})
	equal(t, "the base's file", c.sh(t, "cat /mark"), "old")
	c.call(t, "restore", args{"snapshot_name": "base"})
	equal(t, "the new image's", c.sh(t, "cat /mark"), "new")
}

func TestSnapshotOfTheHostImageStaysHere(t *testing.T) {
	c := connect(t, host.project(t))
	c.call(t, "snapshot", args{"snapshot_name": "here"})
	_, err := c.home.Run("image", "export", "here", "here.tar")
	matches(t, fmt.Sprint(err), "cannot be exported")
	left, _ := filepath.Glob(filepath.Join(c.home.Project, "*here*"))
	equal(t, "files left", left, nil)
}
