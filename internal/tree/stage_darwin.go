package tree

import "errors"

// macOS has no files without a name.

func (Dir) createNameless() (int, error) { return -1, errors.ErrUnsupported }

func (Dir) giveName(descriptor, string) error { return errors.ErrUnsupported }

// reserve is of no use on APFS.
func (descriptor) reserve(int64) {}
