package relay

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const maxFocusPaths = 1024

var focusParams = []toolkit.Param{
	toolkit.Strings("reviewTargets", "Paths in the workspace to assess. The agent is told; a reply inherits them.").Range(1, maxFocusPaths),
	toolkit.Strings("contextReadScope", "Paths in the workspace that it may read for context. Told, not enforced.").Range(1, maxFocusPaths),
	toolkit.Enum("authorizationBasis", "Says that the user asked for the Harness to do this. It grants nothing.", "explicit-user-request"),
}

// withFocus checks that the paths lie in the workspace, and tells the agent of them after its task.
func withFocus(content []cordis.Part, focus run.Focus, workspace string) ([]cordis.Part, error) {
	var told []string
	for _, list := range []struct {
		name, heading string
		paths         []string
	}{
		{"reviewTargets", "Assess these paths:", focus.ReviewTargets},
		{"contextReadScope", "For context, search and read only these paths:", focus.ContextReadScope},
	} {
		if len(list.paths) > 0 {
			told = append(told, list.heading)
		}
		for _, path := range list.paths {
			if !liesIn(workspace, path) {
				return nil, fault.New(fault.Invalid, "%s has %q, which is outside the workspace %s; give a path inside it", list.name, path, workspace)
			}
			told = append(told, "- "+strconv.Quote(path))
		}
	}
	if told == nil {
		return content, nil
	}
	return append(slices.Clip(content), cordis.Part{Type: cordis.PartText, Text: "\n\n" + strings.Join(told, "\n")}), nil
}

// liesIn judges a path that does not exist, such as a deleted file's, by the part of it that does.
func liesIn(workspace, path string) bool {
	if !filepath.IsAbs(path) {
		path = filepath.Join(workspace, path)
	}
	for path = filepath.Clean(path); path != filepath.Dir(path); path = filepath.Dir(path) {
		if resolved, err := file.Resolve(path); err == nil {
			return access.Within(resolved, []string{workspace})
		}
	}
	return false
}
