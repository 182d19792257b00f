package boot

import (
	"os"
	"sync"
)

// Volumes is read-only paths to a container's writable volumes, for measuring them. Enter sets it.
var Volumes []string

// OOMScore returns the file that ranks the agent as a victim when memory runs out, open for writing.
var OOMScore = sync.OnceValues(func() (*os.File, error) { return os.OpenFile("/proc/self/oom_score_adj", os.O_WRONLY, 0) })
