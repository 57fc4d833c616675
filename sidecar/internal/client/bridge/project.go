package bridge

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/auth/access"
)

// Project returns the folder of the client that started this process, as its variables or the
// working directory tell, or "".
func Project() string {
	cwd, _ := os.Getwd()
	home, _ := os.UserHomeDir()
	return projectOf(os.Getenv, cwd, home)
}

func projectOf(getenv func(string) string, cwd, home string) string {
	told := []string{getenv("CLAUDE_PROJECT_DIR")}
	// Cursor joins its folders with commas, which a name may hold too.
	for folders := getenv("WORKSPACE_FOLDER_PATHS"); folders != ""; folders = folders[:max(0, strings.LastIndexByte(folders, ','))] {
		told = append(told, folders)
	}
	for _, path := range told {
		if dir := resolved(path); dir != "" {
			return dir
		}
	}
	if dir := resolved(cwd); dir != "" && !isHomeOrSettings(dir, resolved(home)) && !isSystem(dir, getenv) && !isPlugin(dir, getenv) {
		return dir
	}
	return ""
}

func resolved(path string) string {
	dir, _ := access.Directory("", path)
	return dir
}

// isHomeOrSettings covers the home, what lies above it, and the folders in it where programs keep their files.
func isHomeOrSettings(dir, home string) bool {
	if home == "" {
		return false
	}
	relative, _ := filepath.Rel(home, dir)
	first, _, _ := strings.Cut(filepath.ToSlash(relative), "/")
	hidden := strings.HasPrefix(first, ".") && first != ".."
	return access.Within(home, []string{dir}) || hidden || first == "Library" || first == "AppData" || first == "Applications"
}

var (
	// systemTrees hold no projects, except for sourceTrees.
	systemTrees = []string{"/Applications", "/Library", "/System", "/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/nix", "/proc", "/run", "/sbin", "/snap", "/sys", "/usr"}
	sourceTrees = []string{"/usr/src", "/usr/local/src", "/run/media"}
	// systemFolders may hold projects, but are none themselves.
	systemFolders = []string{"/Volumes", "/media", "/mnt", "/opt", "/root", "/srv", "/tmp", "/var", "/var/tmp"}
	homeParents   = []string{"/home", "/Users"}
)

func isSystem(dir string, getenv func(string) string) bool {
	trees := slices.Clone(systemTrees)
	for _, variable := range []string{"SystemRoot", "ProgramFiles", "ProgramFiles(x86)", "ProgramData"} {
		if tree := getenv(variable); tree != "" {
			trees = append(trees, tree)
		}
	}
	isOneOf := func(dir string, folders ...string) bool {
		return slices.ContainsFunc(folders, func(folder string) bool { return resolved(folder) == dir })
	}
	return dir == filepath.Dir(dir) || isOneOf(dir, slices.Concat(systemFolders, homeParents, []string{os.TempDir()})...) ||
		isOneOf(filepath.Dir(dir), homeParents...) || access.Within(dir, trees) && !access.Within(dir, sourceTrees)
}

// isPlugin tells an installed plugin or package from the repository in which somebody writes one.
func isPlugin(dir string, getenv func(string) string) bool {
	has := func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	}
	slashed := filepath.ToSlash(dir) + "/"
	return strings.Contains(slashed, "/plugins/cache/") || strings.Contains(slashed, "/node_modules/") ||
		dir == resolved(getenv("CLAUDE_PLUGIN_ROOT")) || dir == resolved(getenv("PLUGIN_ROOT")) ||
		slices.ContainsFunc([]string{".codex-plugin", ".claude-plugin", ".cursor-plugin", "gemini-extension.json"}, has) && !has(".git")
}
