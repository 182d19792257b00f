//go:build slow

package e2e

import "testing"

func TestSlowDoctorInAVM(t *testing.T) { doctorFinds(t, vm.project(t), "vm", true) }
