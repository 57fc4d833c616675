package rig

import (
	"os/exec"
	"syscall"
)

// dieWithParent keeps a test binary that panics or times out from leaving a Harness behind.
func dieWithParent(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
