//go:build linux && slow

package qemu

import "testing"

// TestSlowArm64 boots what a Mac boots: its kernel, initramfs, agent and disks, on PCI and hvc0.
func TestSlowArm64(t *testing.T) { conform(t, newDriver(t, "arm64"), asIs) }
