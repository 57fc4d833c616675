//go:build !linux

package git

// quickCopier exists only on Linux.
type quickCopier struct{}

func (*quickCopier) close() {}

func (*quickCopier) copy(_, _ string) (copiedFile, bool) { return copiedFile{}, false }
