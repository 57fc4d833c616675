package toolkit

import (
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"dsh-mcp/sidecar/internal/auth/access"
)

// Codex puts these in the _meta of a call; the first only for a server that declares it.
const (
	codexSandboxKey = "codex/sandbox-state-meta"
	codexTurnKey    = "x-codex-turn-metadata"
)

var experimental = map[string]any{codexSandboxKey: struct{}{}}

// codexProject returns the folder of Codex's session, else the root of its repository, else "".
func codexProject(meta map[string]any) string {
	workspaces, _ := dig(unquote(meta[codexTurnKey], '{'), "workspaces").(map[string]any)
	for _, place := range append([]string{scalar(dig(meta, codexSandboxKey, "sandboxCwd"))}, slices.Sorted(maps.Keys(workspaces))...) {
		if dir := directory(place); dir != "" {
			return dir
		}
	}
	return ""
}

// codexSandbox returns the sandbox that Codex says it runs in, or nil. Its profile lists the
// writable folders; where only a mode is given, that is the project.
func codexSandbox(meta map[string]any, project string) *access.Sandbox {
	mode := scalar(dig(unquote(meta[codexTurnKey], '{'), "sandbox_mode"))
	files := dig(meta, codexSandboxKey, "permissionProfile", "file_system")
	switch {
	case mode == access.ReadOnly:
		return &access.Sandbox{Mode: access.ReadOnly}
	case scalar(dig(files, "type")) == "restricted":
		entries, _ := dig(files, "entries").([]any)
		return sandboxOf(entries, project)
	case mode == access.WorkspaceWrite && project != "":
		return &access.Sandbox{Mode: mode, Writable: []string{project}}
	case mode == access.WorkspaceWrite:
		return &access.Sandbox{Mode: mode}
	default:
		return nil
	}
}

func sandboxOf(entries []any, project string) *access.Sandbox {
	sandbox := &access.Sandbox{Mode: access.ReadOnly}
	for _, entry := range entries {
		switch path := entryPath(dig(entry, "path"), project); {
		case !filepath.IsAbs(path):
		case scalar(dig(entry, "access")) == "write":
			sandbox.Mode, sandbox.Writable = access.WorkspaceWrite, append(sandbox.Writable, path)
		default:
			sandbox.Protected = append(sandbox.Protected, path)
		}
	}
	// The entry nearest to a file decides, so one above a writable folder does not protect that.
	sandbox.Protected = slices.DeleteFunc(sandbox.Protected, func(protected string) bool {
		return !access.Within(directory(protected), sandbox.Writable)
	})
	return sandbox
}

// entryPath returns "" for a pattern, and for a kind of place that we do not know.
func entryPath(path any, project string) string {
	switch scalar(dig(path, "value", "kind")) {
	case "root":
		return filepath.VolumeName(project) + string(filepath.Separator)
	case "project_roots", "current_working_directory":
		if project == "" {
			return ""
		}
		return filepath.Join(project, scalar(dig(path, "value", "subpath")))
	case "slash_tmp":
		return "/tmp"
	case "tmpdir":
		return os.Getenv("TMPDIR")
	default:
		return localPath(scalar(dig(path, "path")), runtime.GOOS)
	}
}
