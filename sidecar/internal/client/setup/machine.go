package setup

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"dsh-mcp/sidecar/internal/base/file"
)

// Here returns the user's scope on this machine, with the current directory as the workspace.
func Here() (Place, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return Place{}, err
	}
	// Without a current directory the user's scope still works, and the others say what they need.
	workspace, _ := os.Getwd()
	return Place{Scope: User, Platform: runtime.GOOS, Home: home, Workspace: workspace, Getenv: os.Getenv}, nil
}

// Installed returns the clients that have a program on PATH, or settings, on this machine.
func Installed(p Place) []Client {
	p.Scope = User
	var found []Client
	for _, client := range clients {
		location, err := client.locateHere(p)
		if err != nil {
			continue
		}
		settings := filepath.Dir(location.Path)
		if settings == filepath.Clean(p.Home) {
			settings = location.Path
		}
		if _, missing := exec.LookPath(client.program); missing == nil || exists(settings) {
			found = append(found, client)
		}
	}
	return found
}

// locateHere is [Client.Locate] with what only this machine's disk can tell.
func (c Client) locateHere(p Place) (Location, error) {
	if p.Scope == Local && filepath.IsAbs(p.Workspace) {
		p.Workspace = mainCheckout(p.Workspace)
	}
	location, err := c.Locate(p)
	if err == nil && c.windowsPackage != "" && p.Getenv != nil {
		location.Path = packagedPath(p.Getenv("LOCALAPPDATA"), c.windowsPackage, location.Path)
	}
	return location, err
}

// mainCheckout returns the folder by which Claude Code knows a project: the top of the repository's
// main checkout, from a subfolder and a linked worktree alike, or else dir itself.
func mainCheckout(dir string) string {
	if resolved, err := file.Resolve(dir); err == nil {
		dir = resolved
	}
	top := file.Checkout(dir)
	// Only a linked worktree has both files.
	common := pathIn(filepath.Join(pathIn(filepath.Join(top, ".git"), "gitdir: "), "commondir"), "")
	switch {
	case common == "":
		return top
	case filepath.Base(common) == ".git":
		return filepath.Dir(common)
	default:
		return common
	}
}

// pathIn returns the path that one of git's pointer files holds, or "".
func pathIn(pointer, prefix string) string {
	text, err := file.ReadText(pointer)
	path, found := strings.CutPrefix(string(text), prefix)
	switch {
	case err != nil || !found || !filepath.IsAbs(pointer):
		return ""
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	default:
		return filepath.Join(filepath.Dir(pointer), path)
	}
}

// packagedPath returns the file that a program sees at plain, a path under APPDATA, if Windows has
// it as an MSIX package. The package's own copy hides a plain file, so none is begun while there is one.
func packagedPath(localAppData, packageName, plain string) string {
	if localAppData == "" {
		return plain
	}
	packages, _ := os.ReadDir(filepath.Join(localAppData, "Packages"))
	for _, installed := range packages {
		if strings.HasPrefix(installed.Name(), packageName+"_") {
			own := filepath.Join(localAppData, "Packages", installed.Name(), "LocalCache", "Roaming", filepath.Base(filepath.Dir(plain)), filepath.Base(plain))
			if exists(own) || !exists(plain) {
				return own
			}
		}
	}
	return plain
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
