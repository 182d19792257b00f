package proc

import "os"

// AwaitsInput is always false, since macOS does not say what a process waits for.
func (Tag) AwaitsInput(*os.File) bool { return false }
