package proc

import "syscall"

// FreezeCgroup is a Freeze that takes one write, and that no process can notice.
// It misses any that has left the control group, and waits for other freezes to end.
func (t *Table) FreezeCgroup() (thaw func(), err error) {
	if t.options.Cgroup == nil {
		return t.Freeze(), nil
	}
	fd, err := syscall.Openat(int(t.options.Cgroup.Fd()), "cgroup.freeze", syscall.O_WRONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	t.mu.Lock() // a child that froze as it started would block this whole process
	thaw = func() {
		_, _ = syscall.Write(fd, []byte("0")) // it fails only if the group has gone
		syscall.Close(fd)
		t.mu.Unlock()
	}
	if _, err := syscall.Write(fd, []byte("1")); err != nil {
		thaw()
		return nil, err
	}
	return thaw, nil
}
