//go:build unix

package process

import (
	"errors"
	"syscall"
)

// Gone reports whether it is certain that no process has this id.
func Gone(pid int) bool { return pid > 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) }
