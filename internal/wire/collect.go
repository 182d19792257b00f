package wire

// Collect sends the regular files that a run made, as a tar, shallowest first.
const Collect StreamOp[CollectRequest, CollectResult] = "collect"

// The most that Collect sends.
const (
	MaxCollectedFiles = 200
	MaxCollectedBytes = 1 << 30
)

// CollectRequest says what the workspace held before the run.
type CollectRequest struct {
	Inputs map[string]string // SHA-256 by clean relative path
	Also   []string          // files to send from outside the workspace
}

// CollectResult counts the files that were over the limits.
type CollectResult struct{ Omitted int }
