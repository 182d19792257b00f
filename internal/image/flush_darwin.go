package image

import "os"

// startFlush has no counterpart on macOS, which starts on a long write by itself.
func startFlush(*os.File, int64, int64) {}
