//go:build slow

package e2e

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// podmanCLI is the command line of a Podman service of the test's own.
type podmanCLI struct{ *testkit.Engine }

func startPodmanCLI(t *testing.T) podmanCLI {
	t.Helper()
	engine, err := testkit.StartEngine()
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, engine.Close()) })
	return podmanCLI{engine}
}

// podmanConfined is what every container needs: no network, and limits that any host allows.
var podmanConfined = []string{"--network=none", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"}

func (p podmanCLI) do(t *testing.T, words ...string) string {
	t.Helper()
	var failure strings.Builder
	cmd := exec.CommandContext(t.Context(), "podman", append([]string{"--remote", "--url", p.Host()}, words...)...)
	cmd.Stderr = &failure
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("podman %v: %v\n%s%s", words, err, output, &failure)
	}
	return strings.TrimSuffix(string(output), "\n")
}

func (p podmanCLI) run(t *testing.T, image, command string) string {
	t.Helper()
	return p.do(t, slices.Concat([]string{"run", "--rm", "--pull=never", "--no-hosts"}, podmanConfined, []string{image, "sh", "-c", command})...)
}

// files describes each file of an image, by path, as Podman unpacks it.
func (p podmanCLI) files(t *testing.T, image string) map[string]string {
	t.Helper()
	container := p.do(t, "create", "--pull=never", image, "none")
	files := map[string]string{}
	for archive := tar.NewReader(strings.NewReader(p.do(t, "export", container))); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		testkit.Check(t, err)
		content, err := io.ReadAll(archive)
		testkit.Check(t, err)
		files[path.Join("/", h.Name)] = fmt.Sprintf("%c %o %d:%d %s %.4x", h.Typeflag, h.Mode&0o7777, h.Uid, h.Gid, h.Linkname, sha256.Sum256(content))
	}
}

func TestSlowExportRunsInPodman(t *testing.T) {
	podman, c := startPodmanCLI(t), connect(t, busybox.project(t))
	c.sh(t, strings.Replace(snapshotChanges, "echo odd >.wh.file && ", "", 1)) // to other tools that name is a deletion
	c.sh(t, "chown 1000:1000 /opt/kept/file; rm -r /root; mkdir /root; export SAVED=yes; echo work >work")
	listing := strings.ReplaceAll(snapshotListing, ".wh.file", "") + "; echo $SAVED"
	want := c.sh(t, listing)
	c.call(t, "snapshot", args{"snapshot_name": "Saved"})
	archive := filepath.Join(c.home.Project, "saved.tar")

	c.cli(t, "image", "export", "Saved", archive)
	matches(t, podman.do(t, "load", "--input", archive), "localhost/saved:latest")
	equal(t, "files", podman.run(t, "localhost/saved", listing+"; test ! -e /workspace"), want)

	c.cli(t, "image", "export", "Saved", archive, "--workspace")
	podman.do(t, "load", "--input", archive)
	equal(t, "workspace", podman.run(t, "localhost/saved", "cat /workspace/work"), "work")
}

// podmanCases leaves out heredocs, which the Podman of Debian 12 lacks.
var podmanCases = map[string]string{
	"copy": `FROM localhost/base
WORKDIR /app
COPY . .
COPY top renamed
COPY top sub/deep/file made/here/
COPY sub /contents
COPY *.txt /globbed/
COPY link /followed
COPY --chown=app sub /owned/inner
COPY --chown=12:34 --chmod=750 top sub/deep/file /modes/
COPY --chown=77 top /numeric
COPY ["with space", "/quoted name"]
ADD files.tgz /unpacked/
ADD top /added
COPY files.tgz /packed
WORKDIR relative/../other
COPY top .
`,
	"run": `ARG FIRST=outer
FROM localhost/base
ARG FIRST
ARG SECOND=${FIRST}-2 GIVEN=default
ENV A=1 B="two words" C=$SECOND
ENV A=changed D=$A
ENV OLD style  value
RUN echo "$FIRST $SECOND $GIVEN $A $B $C $D $OLD $HOME $PWD" >/variables
RUN mkdir -p /t/gone/deep /t/again/old /t/moved && touch /t/gone/deep/f /t/file /t/moved/f && rm /bin/yes && \
    # a comment
    ln /t/file /t/hard && ln -s file /t/soft && mkfifo /t/fifo && chmod 4711 /t/file
RUN rm -r /t/gone /t/again /root && mkdir -m 700 /t/again /root && touch /t/again/new && mv /t/moved /t/arrived
RUN rm /t/soft && mkdir /t/soft && rm -r /t/again && echo file >/t/again && chown 5:6 /t/arrived && chmod 700 /etc
RUN chmod 755 /etc
RUN ["/bin/touch", "/t/$A"]
SHELL ["/bin/env", "VIA=shell", "/bin/sh", "-c"]
USER app
RUN echo $VIA $HOME $(id -u) $(id -g) >/tmp/user
LABEL a=b "c d"="$A"
EXPOSE 80 53/udp
STOPSIGNAL SIGINT
ENTRYPOINT ["/bin/echo"]
CMD ["hello"]
`,
	"stages": `FROM localhost/base AS first
RUN mkdir -p /out/d && echo 1 >/out/d/one && chown -R 7:8 /out/d && chmod 700 /out/d && ln -s d/one /out/link && ln /out/d/one /out/two
FROM first AS second
RUN echo 3 >/out/three && rm /out/link
FROM scratch
COPY --from=0 /out /first
COPY --from=second /out/t* /second/
COPY --from=first --chown=1:2 /out/link /link
COPY --from=localhost/base /etc/passwd /tmp/
`,
}

func TestSlowBuildsEqualPodmans(t *testing.T) {
	podman, c := startPodmanCLI(t), connect(t, busybox.project(t))
	base, err := testkit.BusyboxTar(runtime.GOARCH)
	testkit.Check(t, err)
	podman.do(t, "import", base, "localhost/base")
	c.cli(t, "image", "import", "localhost/base", base)
	dir := buildContext(t, c.home, map[string]string{
		".dockerignore": "**/*.log\n!keep.log\nskipped\n!skipped/but/this\nContainerfile\n.dockerignore\n",
		"top":           "top", "keep.log": "", "a.txt": "a", "b.txt": "b", "[id].js": "id", "with space": "space", "link": "-> sub/deep/file",
		"sub/deep/file": "deep", "sub/drop.log": "", "sub/dangling": "-> /nowhere", "skipped/file": "", "skipped/but/this": "this",
		"files.tgz": buildArchive(t),
	})
	testkit.Check(t, errors.Join(os.Chmod(filepath.Join(dir, "top"), 0o751), os.Chmod(filepath.Join(dir, "sub/deep"), 0o710)))
	for name, containerfile := range podmanCases {
		t.Run(name, func(t *testing.T) {
			testkit.Check(t, os.WriteFile(filepath.Join(dir, "Containerfile"), []byte(containerfile), 0o644))
			podman.do(t, slices.Concat([]string{"build", "--pull=never", "--layers=false", "--format=docker", "--build-arg=GIVEN=given", "--tag=theirs"}, podmanConfined, []string{dir})...)
			c.cli(t, "image", "build", "ours", dir, "--build-arg=GIVEN=given")
			c.cli(t, "image", "export", "ours", "ours.tar")
			podman.do(t, "load", "--input", filepath.Join(c.home.Project, "ours.tar"))

			ours, theirs := podman.files(t, "localhost/ours"), podman.files(t, "localhost/theirs")
			for _, mountPoint := range []string{"/dev", "/proc", "/sys", "/run", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf"} {
				if _, ok := ours[mountPoint]; !ok { // Podman leaves its own behind
					delete(theirs, mountPoint)
				}
			}
			equal(t, "files", ours, theirs)
			const settings = `--format={{with .Config}}{{.User}} {{.WorkingDir}} {{.Entrypoint}} {{.Cmd}} {{.ExposedPorts}} {{.StopSignal}} {{index .Labels "c d"}}{{end}}`
			equal(t, "settings", podman.do(t, "image", "inspect", settings, "localhost/ours"), podman.do(t, "image", "inspect", settings, "localhost/theirs"))
		})
	}
}
