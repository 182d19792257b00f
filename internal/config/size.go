package config

import (
	"fmt"
	"math"
	"strings"

	"github.com/docker/go-units"
)

// Size is a number of bytes.
type Size int64

const (
	mega Size = units.MiB
	giga Size = units.GiB

	// MinMemory is the least that a sandbox can boot with.
	MinMemory = 128 * mega
	minDisk   = 256 * mega
	maxDisk   = 1024 * giga
)

// ParseSize reads a size such as 512M, 512MiB or 2g. Every unit is binary, and
// a bare number is bytes.
func ParseSize(s string) (Size, error) {
	n, err := units.RAMInBytes(strings.TrimSpace(s))
	// A size that overflows comes back as one extreme or the other, by processor.
	if err != nil || n < 0 || n == math.MaxInt64 {
		return 0, fmt.Errorf("%q is not a size; write it like 512M or 2G", s)
	}
	return Size(n), nil
}

// String is exact for whole megabytes ("1536M", "2G") and gives other sizes to
// four digits.
func (s Size) String() string {
	if s%mega == 0 && s%giga != 0 {
		return fmt.Sprintf("%dM", s/mega)
	}
	return units.CustomSize("%.4g%s", float64(s), 1024, []string{"B", "K", "M", "G", "T", "P", "E"})
}

// CheckMemory refuses an amount of memory that a sandbox cannot boot with.
func CheckMemory(s Size) error {
	if s < MinMemory {
		return fmt.Errorf("%s of memory is too little; use at least %s, with its unit", s, MinMemory)
	}
	return nil
}

func checkDisk(s Size) error {
	if s < minDisk || s > maxDisk {
		return fmt.Errorf("a disk of %s is out of range; use %s to %s, with its unit", s, minDisk, maxDisk)
	}
	return nil
}
