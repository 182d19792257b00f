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
