package cordis

import "golang.org/x/sys/unix"

// resumeWhenOrphaned wakes a paused sidecar when the Harness dies, so that it can notice and leave.
func resumeWhenOrphaned() {
	_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGCONT), 0, 0, 0)
}
