package wire

// Pack streams an OCI layer, which Unpack applies: what the sandbox has changed
// in its image, with deletions and without the agent's own files, or else its
// workspace. Freeze the sandbox's processes first.
const Pack StreamOp[PackRequest, Variables] = "pack"

// PackRequest chooses the layer.
type PackRequest struct{ Workspace bool }

// Variables is how the shell's exported variables differ from the image's, without the secrets.
type Variables struct {
	Set   map[string][]byte // as bytes, since these need not be UTF-8
	Unset []string
}

// The steps of a build, in a machine that was set up Bare.
const (
	// BuildMark makes the present files the start of the next layer.
	BuildMark Op[None, None] = "build-mark"
	// BuildPack streams the changes since the mark as a layer, and marks again.
	BuildPack StreamOp[None, None] = "build-pack"
	// BuildRun streams a command's output, ends all that it started, and gives its exit status.
	BuildRun StreamOp[BuildCommand, int] = "build-run"
	// BuildCopy takes sources: a tar in which a source that is a file has its own
	// name, and the contents of one that is a folder have names that start with "./".
	BuildCopy StreamOp[CopyTarget, None] = "build-copy"
	// BuildRead streams the files that some patterns match, as sources.
	BuildRead StreamOp[[]string, None] = "build-read"
)

// BuildCommand is a RUN instruction. Env is in addition to what the agent gives every image.
type BuildCommand struct {
	Args, Env []string
	Dir, User string
	// Script, if set, is a program whose file takes the place of Args.
	Script string
}

// CopyTarget is where sources go, and what they become.
type CopyTarget struct {
	Path  string // absolute; a slash at the end says that it is a folder
	Owner string // as USER; empty keeps the sources' owners
	Mode  *int64
}
