package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// buildContext fills the project's folder "context". A content that starts with "-> " makes a link.
func buildContext(t *testing.T, home *testkit.Home, files map[string]string) (dir string) {
	t.Helper()
	dir = filepath.Join(home.Project, "context")
	for name, content := range files {
		path := filepath.Join(dir, name)
		testkit.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			testkit.Check(t, os.Symlink(target, path))
		} else {
			testkit.Check(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return dir
}

func buildArchive(t *testing.T) string {
	t.Helper()
	plain, err := testkit.Tar(testkit.Entry{Name: "in/", Mode: 0o751}, testkit.Entry{Name: "in/packed", Content: "packed\n", Mode: 0o604},
		testkit.Entry{Name: "in/hard", Hardlink: "in/packed", Mode: 0o604}, testkit.Entry{Name: "in/soft", Symlink: "packed", Mode: 0o777})
	testkit.Check(t, err)
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err = w.Write(plain)
	testkit.Check(t, err)
	testkit.Check(t, w.Close())
	return packed.String()
}

// buildArgs returns the arguments that build "built" from a Containerfile in which BASE stands for BusyBox.
func buildArgs(t *testing.T, containerfile string) args {
	t.Helper()
	image, err := busyboxImage()
	testkit.Check(t, err)
	return args{"name": "built", "containerfile": strings.ReplaceAll(containerfile, "BASE", image)}
}

func withContext(a args) args {
	a["context"] = "context"
	return a
}

// buildSteps builds, and returns how many steps ran and how many were cached.
func (c *client) buildSteps(t *testing.T, a args) [2]int {
	t.Helper()
	var steps struct {
		Run    int `json:"steps_run"`
		Cached int `json:"steps_cached"`
	}
	testkit.Check(t, json.Unmarshal(c.call(t, "build_image", a).Structured, &steps))
	return [2]int{steps.Run, steps.Cached}
}

// inBuilt returns what a command that must succeed prints in the built image.
func (c *client) inBuilt(t *testing.T, command string) string {
	t.Helper()
	r := c.call(t, "run", args{"code": command, "image": "built"})
	if r.Exit() != 0 {
		t.Fatalf("%.200q: %v", command, r)
	}
	return strings.TrimSuffix(r.Stdout, "\n")
}

const buildEverything = "\ufeff" + `# syntax=docker/dockerfile:1
ARG WHO=global
FROM BASE AS never
RUN exit 1

FROM BASE AS tools
ARG WHO
run <<EOF
mkdir /out
echo "$WHO" >/out/who
EOF
RUN <<-'SCRIPT'
	#!/bin/awk -f
	BEGIN { print "awk" >"/out/awk" }
	SCRIPT
RUN cat <<A >/out/a && cat <<'B' >/out/b
$WHO
A
$WHO
B
RUN sleep 1000 & echo $((1 << 3)) >/out/shift

FROM scratch AS bundle
COPY --from=tools /out /bundle

FROM BASE
ENV GREETING="a b" \
    # a comment between lines
    PATH=/app/bin:$PATH
WORKDIR /app
COPY --from=bundle /bundle/ ./
COPY --chmod=755 <<EOF bin/greet
#!/bin/sh
echo "$GREETING" \$USER
EOF
COPY . src
COPY top /workspace/
ADD files.tgz /unpacked
SHELL ["/bin/env", "VIA=shell", "/bin/sh", "-c"]
RUN echo $VIA ${WHO-unset} >via
USER app
`

func TestBuild(t *testing.T) { on(t, []*tier{busybox, ordinary}, buildAndRun) }

func buildAndRun(t *testing.T, tier *tier) {
	c := connect(t, tier.project(t))
	dir := buildContext(t, c.home, map[string]string{
		".dockerignore": "\ufeff**/*.log\r\n!keep.log\r\nskipped\r\n.dockerignore\r\n*.tgz\r\n!files.tgz\r\n",
		"top":           "top\n", "keep.log": "", "sub/drop.log": "", "sub/file": "", "skipped/file": "", "link": "-> /etc/passwd",
		".git/config": "token", ".ssh/id": "key", "files.tgz": buildArchive(t),
	})
	a := withContext(buildArgs(t, strings.ReplaceAll(buildEverything, "\n", "\r\n")))
	noted(t, c.call(t, "build_image", a), `\.git`, `\.ssh`)
	equal(t, "files", c.inBuilt(t, "cd /app; cat who awk a b shift via /workspace/top /unpacked/in/soft; greet; readlink src/link; echo $(find src | sort)"),
		"global\nawk\nglobal\n$WHO\n8\nshell unset\ntop\npacked\na b app\n/etc/passwd\nsrc src/files.tgz src/keep.log src/link src/sub src/sub/file src/top")
	equal(t, "listed", c.hasImage(t, "built"), true)

	testkit.Check(t, os.WriteFile(filepath.Join(dir, "top"), []byte("top\n"), 0o644))
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "new.log"), nil, 0o644))
	equal(t, "steps after a new time and an ignored file", c.buildSteps(t, a), [2]int{0, 12})
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "top"), []byte("TOP\n"), 0o644))
	equal(t, "steps after an edit", c.buildSteps(t, a), [2]int{4, 8})
	equal(t, "the edit", c.inBuilt(t, "cat /app/src/top /app/who"), "TOP\nglobal")
}

func TestBuildOnTheHostImage(t *testing.T) {
	c := connect(t, host.project(t))
	c.call(t, "build_image", args{"name": "built", "containerfile": "FROM host\nRUN echo echo made >/usr/local/bin/made && chmod +x /usr/local/bin/made\nENV A=b"})
	equal(t, "output", c.inBuilt(t, "made; echo $A"), "made\nb")
}

func TestBuildRefusals(t *testing.T) {
	c := connect(t, busybox.project(t))
	buildContext(t, c.home, map[string]string{"a": "", "b": "", "ignored": "", ".dockerignore": "ignored", "out": "-> ../outside", ".ssh/id": "", "key": "-> .ssh/id"})
	testkit.Check(t, os.WriteFile(filepath.Join(c.home.Project, "outside"), nil, 0o644))
	for step, want := range map[string]string{
		"ONBUILD RUN true":                     "not supported",
		"RUN --mount=type=cache,target=/x ls":  "--mount.*not supported",
		"RUN <<EOF":                            "never ends",
		"FROB it":                              "no such instruction",
		"RUN echo said; exit 3":                `status 3(?s).*said`,
		`RUN ["missing"]`:                      "no program",
		"COPY missing /":                       "has no.*missing",
		"COPY ignored /":                       "dockerignore",
		"COPY ../outside /":                    "outside the context",
		"COPY out /":                           "has no",
		"COPY key /":                           "denied",
		"COPY a b /one":                        "several sources",
		"COPY --chown=nobody-here a /":         "nobody-here",
		"COPY --chmod=u+x a /":                 "octal",
		"COPY --from=7 a /":                    "not a stage",
		"COPY --from=BASE /missing /":          "has no.*missing",
		"FROM --platform=windows/amd64 BASE":   "not supported",
		"FROM elsewhere.test/image":            "image_registries",
		"ADD https://example.test/repo.git /r": "not supported",
	} {
		c.refuses(t, "build_image", withContext(buildArgs(t, "FROM BASE\n\n"+step)), "line 3", want)
	}
	c.refuses(t, "build_image", buildArgs(t, "FROM BASE\nCOPY a /"), "line 2", "`context`")
	c.refuses(t, "build_image", args{"name": "built", "containerfile": "./Containerfile"}, "not a path")
	c.refuses(t, "build_image", args{"name": "built", "containerfile": "FROM scratch", "context": c.home.UserHome}, "approval")
	equal(t, "listed", c.hasImage(t, "built"), false)

	// What succeeded before a failure is not run again.
	const start = "FROM BASE\nRUN echo 1 >/one\n"
	c.refuses(t, "build_image", buildArgs(t, start+"RUN false"), "line 3")
	equal(t, "steps", c.buildSteps(t, buildArgs(t, start+"RUN test -e /one")), [2]int{1, 1})
}

func TestBuildIsUnderTheNetworkPolicy(t *testing.T) {
	w := newWorld(t)
	c := connect(t, w.project(t, busybox, "[network]\nallow = [\"allowed.test\"]\n"))
	c.setSecret(t, "TOKEN", "not-for-builds")
	sum := fmt.Sprintf("--checksum=sha256:%x", sha256.Sum256([]byte("hello")))
	a := buildArgs(t, "FROM BASE\nRUN wget -qO /got http://allowed.test/ && echo ${TOKEN-none} >>/got\nADD "+sum+" https://allowed.test/added /")
	c.call(t, "build_image", a)
	equal(t, "files", c.inBuilt(t, "cat /got /added"), "hellonone\nhello")
	c.call(t, "build_image", a)
	equal(t, "downloads with a checksum", len(w.Requests("/added")), 1)

	c.refuses(t, "build_image", buildArgs(t, "FROM BASE\nADD --checksum=sha256:00 http://allowed.test/x /"), "line 2", "checksum")
	c.refuses(t, "build_image", buildArgs(t, "FROM BASE\nRUN wget -q http://other.test/"), "line 2", `allow host other\.test`)
	c.refuses(t, "build_image", buildArgs(t, "FROM BASE\nADD http://other.test/x /"), "line 2", `allow host other\.test`)
	w.neverSaw(t, "other.test")
}

func TestInterruptedBuildLeavesNothing(t *testing.T) {
	home := homeAllowing(t, registry.Host)
	c, a := connect(t, home), buildArgs(t, "FROM BASE\nRUN echo interrupted-layer >/file\nRUN sleep 1000")
	isStored := func() bool {
		return strings.Contains(strings.Join(c.storedFiles(t, "images"), ""), "interrupted-layer")
	}
	nothingLeft := func() {
		t.Helper()
		eventually(t, "the machine and its files to go", func() bool {
			left, _ := os.ReadDir(filepath.Join(home.Dir, "state", "scratch"))
			return len(home.Keepers()) == 0 && len(left) == 0
		})
	}
	cancel := c.beginCancellable(t, "build_image", a)
	eventually(t, "the first step", isStored)
	cancel()
	nothingLeft()
	eventually(t, "the layer to go", func() bool { return !isStored() })

	cmd := home.Command("call", "build_image", "name=built", fmt.Sprint("containerfile=", a["containerfile"]))
	testkit.Check(t, cmd.Start())
	eventually(t, "the first step", isStored)
	testkit.Check(t, cmd.Process.Kill())
	_ = cmd.Wait() // it was killed
	nothingLeft()
	connect(t, home).call(t, "status", nil)
	eventually(t, "the next server to drop the layer", func() bool { return !isStored() })
	equal(t, "listed", c.hasImage(t, "built"), false)
}

// The real image takes minutes. Here its base has an apt-get that only records what it is asked for.
func TestDevImageIsBuiltOnFirstUse(t *testing.T) {
	home := homeAllowing(t, registry.Host)
	c := connect(t, home)
	c.refuses(t, "create", args{"sandbox": "default", "image": "dev"}, "debian:trixie-slim", "--build-arg BASE=")

	buildContext(t, home, map[string]string{
		"apt-get":       "#!/bin/sh\necho $* >>/asked; [ $1 != clean ] || sleep 1.1\n",
		"Containerfile": fmt.Sprint(buildArgs(t, "FROM BASE\nCOPY --chmod=755 apt-get /bin/")["containerfile"]),
	})
	c.cli(t, "image", "build", "stand-in", "context")
	c.cli(t, "image", "export", "stand-in", "base.tar")
	c.cli(t, "image", "import", "debian:trixie-slim", "base.tar")
	hasty := connect(t, home.With("SANDBOX_MCP_REPLY_WITHIN=1s"))
	logs := hasty.awaitJob(t, hasty.call(t, "create", args{"sandbox": "default", "image": "mcp-dev"}).Job)
	equal(t, "exit code", logs.Exit(), 0)
	matches(t, logs.Output, "Building the image dev")
	matches(t, c.sh(t, "cat /asked"), "python3", "nodejs", "golang", "cargo", "git", "build-essential")
	c.call(t, "create", args{"sandbox": "default", "image": "dev"})
	equal(t, "listed", c.hasImage(t, "dev"), true)
}
