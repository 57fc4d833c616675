//go:build !linux && !darwin

package process

// Name returns the name of a process's program, or "" if it cannot be told.
func Name(int) string { return "" }
