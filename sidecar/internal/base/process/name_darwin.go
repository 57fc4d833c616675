package process

import "golang.org/x/sys/unix"

// Name returns the name of a process's program, or "" if it cannot be told.
func Name(pid int) string {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return ""
	}
	return unix.ByteSliceToString(info.Proc.P_comm[:])
}
