//go:build !linux

package guestagent

// flushVolumes is never called, since only Linux runs in a VM.
func flushVolumes() {}
