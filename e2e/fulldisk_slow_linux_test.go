//go:build slow

package e2e

import "testing"

func TestSlowFullHostDiskUnderAVM(t *testing.T) { fullHostDisk(t, vm) }
