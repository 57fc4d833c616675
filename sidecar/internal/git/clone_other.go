//go:build !darwin

package git

// cloneFile does nothing where an ordinary copy shares blocks by itself, or nothing does.
func cloneFile(_, _ string) bool { return false }
