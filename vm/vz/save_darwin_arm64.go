//go:build cgo

package vz

// canSave is true on Apple silicon. Before macOS 14 the calls fail.
const canSave = true

func (m *frameworkMachine) Save(path string) error    { return m.SaveMachineStateToPath(path) }
func (m *frameworkMachine) restore(path string) error { return m.RestoreMachineStateFromURL(path) }
