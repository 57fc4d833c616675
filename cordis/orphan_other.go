//go:build !linux

package cordis

// resumeWhenOrphaned does nothing: only Linux can signal a process when its parent dies.
func resumeWhenOrphaned() {}
