//go:build cgo

package vz

import "errors"

const canSave = false

func (*frameworkMachine) Save(string) error    { return errors.ErrUnsupported }
func (*frameworkMachine) restore(string) error { return errors.ErrUnsupported }
