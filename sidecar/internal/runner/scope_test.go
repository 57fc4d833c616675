package runner_test

import (
	"os"
	"path/filepath"
	"testing"

	"dsh-mcp/internal/model"
	. "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/run"
)

func TestAScopeHoldsOutsideARepository(t *testing.T) {
	Test(t, "", func(b *Bench) {
		b.Must(os.WriteFile(filepath.Join(b.Cwd, "kept"), []byte("mine\n"), 0o644))
		task := b.Task(model.Bash("mkdir src; echo x >src/a; rm kept"), model.Say("Done."), model.NextTurn(), model.Bash("echo mine >kept"))
		task.Scope.Write = []string{"src"}
		record := b.Complete(task)
		Equal(b, kindsOf(record), "task revert")
		Equal(b, filesOf(record), "src/a")
	})
}

func TestAnExcludedFileIsGuardedThoughGitIgnoresIt(t *testing.T) {
	Test(t, "", func(b *Bench) {
		b.Must(os.WriteFile(filepath.Join(b.Cwd, ".gitignore"), []byte(".env*\nkeys/\ncache/\n"), 0o644))
		b.Must(os.WriteFile(filepath.Join(b.Cwd, ".env"), []byte("mine\n"), 0o644))
		initRepository(b)
		excluded := []string{".env*", "keys/prod", "tests/**", "**/*_test.go"}
		task := b.Task(model.Bash("echo x >>.env; mkdir keys; touch .env.new keys/prod"), model.Say("Done."), model.NextTurn(),
			model.Bash("echo mine >.env; rm .env.new"))
		task.Scope.Excluded = excluded
		record := b.Failed(b.Start(task), run.CodeOutOfScope, ": keys/prod.")
		b.Contains(b.Harness.Turns(record.SessionID)[1].Prompts[0], ".env, .env.new, keys/prod.")

		// What tools leave in ignored folders is no breach, unless a glob names those.
		task = b.Task(model.Bash("mkdir -p cache tests/cache; touch cache/a_test.go tests/cache/a"))
		task.Scope.Excluded = excluded
		Equal(b, kindsOf(b.Complete(task)), "task")
	})
}

func TestAScopeThatCannotBeCheckedDoesNotPass(t *testing.T) {
	Test(t, "", func(b *Bench) {
		initRepository(b)
		b.Must(os.WriteFile(filepath.Join(b.Cwd, ".git", "index"), []byte("damaged"), 0o644))
		task := b.Task(model.Bash("rm a_test.go"))
		task.Scope.Excluded = []string{"a_test.go"}
		b.Failed(b.Start(task), run.CodeOutOfScope, "could not be checked", "snapshot failed")
	})
}

func TestAnAttemptThatLeavesNothingToApplyHasNotPassed(t *testing.T) {
	Test(t, "", func(b *Bench) {
		b.Must(os.WriteFile(filepath.Join(b.Cwd, ".gitignore"), []byte("*.log\n"), 0o644))
		initRepository(b)
		for want, step := range map[bool]model.Step{false: model.Write("notes.log", "x"), true: model.Bash("mv a_test.go b_test.go")} {
			task := b.Task(step)
			task.Worktree, task.Verify = true, command("true")
			Equal(b, b.Complete(task).Passed(), want)
		}
	})
}
