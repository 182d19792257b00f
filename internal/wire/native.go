package wire

import "errors"

// NativeFolders is all that a sandbox among the host's files may write. It
// cannot replace the folders themselves, so the host may trust their names.
type NativeFolders struct {
	Workspace, Cache          string // on the data volume
	Home, Temp, Scratch, Kept string // on the system volume
}

// Native returns the folders of a sandbox that has no root of its own.
func (v Volumes) Native() NativeFolders {
	return NativeFolders{
		Workspace: v.Data + "/workspace", Cache: v.Data + "/cache",
		Home: v.System + "/home", Temp: v.System + "/tmp", Scratch: v.System + "/run", Kept: v.System + "/kept",
	}
}

// All lists the folders.
func (f NativeFolders) All() []string {
	return []string{f.Workspace, f.Cache, f.Home, f.Temp, f.Scratch, f.Kept}
}

// NotNative is the refusal of what a sandbox among the host's files cannot do.
func NotNative(what string) error {
	return errors.New("isolations process and none run the host's own programs as you, so they cannot " + what +
		"; `create` a sandbox with another name and isolation \"vm\" or, on Linux, \"container\"")
}
