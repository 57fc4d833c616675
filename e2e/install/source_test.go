package install_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// gitURL commits the checkout's present files to a new repository.
func gitURL(t *testing.T) string {
	t.Helper()
	repository := t.TempDir()
	run(t, repository, "git", "init", "--quiet")
	run(t, repository, "git", "--work-tree", rig.Tools(t).Root, "add", "--all")
	run(t, repository, "git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false", "commit", "--quiet", "--no-verify", "--message", "Snapshot")
	return "git+file://" + repository
}

// gatedGo records its environment, and holds a build until a line is written to the pipe.
const gatedGo = `#!/bin/sh
if [ "$1" = build ]; then
  env >> %q
  read -r _ < %q
fi
exec %q "$@"
`

func TestAGitInstallIsBuiltWithTheUsersGo(t *testing.T) {
	t.Parallel()
	warmGoCache(t)
	path, programs := pathWithoutGo(t)
	env := goEnv(t)
	env["PATH"], env["GOOGLE_API_KEY"], env["DEEPSEEK_API_KEY"] = path, "not-for-go", "not-for-go"
	h := rig.New(t, rig.Options{Bundles: []string{gitURL(t)}, Env: env, NoEndpoint: true})
	h.Plugin(t, "add", installed(h, "selfcheck"))
	rig.Contains(t, rig.ReadFile(t, installed(h, ".agents/plugins/marketplace.json")), "./clients/dsh-mcp")

	// A binary that is not from this source must never run, and without Go nothing can replace it.
	staleRan := filepath.Join(programs, "stale-ran")
	rig.Must(t, os.WriteFile(installed(h, "bin", "dsh-mcp"), fmt.Appendf(nil, "#!/bin/sh\n: > %q\n", staleRan), 0o755))
	h.Boot(t)
	h.AwaitOutput(t, "[dsh-mcp] "+installed(h, "bin", "dsh-mcp")+" is not known to come from this source, and Go is not on PATH")
	rig.Contains(t, h.Output(), releaseName(t))

	realGo, err := exec.LookPath("go")
	rig.Must(t, err)
	envLog, pipe, wrapper := filepath.Join(programs, "env.log"), filepath.Join(programs, "pipe"), filepath.Join(programs, "go")
	h.Stop(t)
	run(t, "", "mkfifo", pipe)
	release, err := os.OpenFile(pipe, os.O_RDWR, 0)
	rig.Must(t, err)
	defer release.Close()
	rig.Must(t, os.WriteFile(wrapper, fmt.Appendf(nil, gatedGo, envLog, pipe, realGo), 0o755))

	// The Harness boots and works while the build is held.
	h.Boot(t)
	h.AwaitOutput(t, "building it with Go")
	rig.Contains(t, converse(t, h, model.Say("not held up")), "not held up")
	_, err = release.WriteString("go\n")
	rig.Must(t, err)
	awaitBuild(t, h)
	delegate(t, h)

	seen := rig.ReadFile(t, envLog)
	if strings.Contains(seen, "not-for-go") || strings.Count(seen, "CGO_ENABLED=0") != 1 {
		t.Errorf("want one build without the Harness's keys; Go saw:\n%s", seen)
	}
	if _, err := os.Stat(staleRan); err == nil {
		t.Error("the stale binary was run")
	}

	rig.Must(t, os.Remove(wrapper))
	rig.Contains(t, h.Plugin(t, "exec", "dsh-mcp", "run", model.Script(model.Say("built once"))), "built once")
}

// awaitBuild has the patience that a build with a cold cache needs.
func awaitBuild(t *testing.T, h *rig.Harness) {
	t.Helper()
	rig.AwaitWithin(t, rig.BuildPatience, "the build", func() bool {
		if strings.Contains(h.Output(), "building it failed") {
			t.Fatal("the build failed")
		}
		_, err := os.Stat(h.EndpointFile())
		return err == nil
	})
}

func TestMakeRunDelegatesTheTaskAsTyped(t *testing.T) {
	t.Parallel()
	warmGoCache(t)
	const task = "fix \"it's\" $(error expanded) $HOME `false`; \\n #1 100% 你好\nline two [script:AAAA]"
	home := t.TempDir()
	cmd := exec.Command("make", "run", "TASK="+task)
	cmd.Dir = rig.Tools(t).Root
	cmd.Env = append(os.Environ(), "DEEPSEEK_API_KEY=", "DSH_HOME="+home)
	rig.Contains(t, succeed(t, cmd).Stdout, "model:   scripted", "task:    "+task+"\n", "status:  completed", "Hello from DeepSeek Harness.")
	if entries, err := os.ReadDir(home); err != nil || len(entries) > 0 {
		t.Errorf("the user's own home has %v, %v", entries, err)
	}
}
