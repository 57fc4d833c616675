package scope

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/sidecar/internal/run"
)

func TestGlobsAsPeopleTypeThem(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct{ glob, in, out string }{
		{"src", "src/a/b.go", "srcs/a.go"},
		{" ./src/ ", "src/b.go", "lib/src/b.go"},
		{filepath.Join(dir, "src"), "src/b.go", "b.go"},
		{"src/*.go", "src/b.go", "src/a/b.go"},
		{"*.md", "docs/a.md", "a.mdx"},
		{"**/*_test.go", "a_test.go", "a.go"},
		{"README.md", "README.md", "docs/README.md"},
		{"*.{go,js}", "a/b.js", "a/b.ts"},
		{"app/[id]", "app/[id]/page.tsx", "app/page.tsx"},
		{".", "a/b", "../a"},
	} {
		only, err := Parse(run.Scope{Write: []string{c.glob}}, dir)
		if err != nil || !Allows(only, c.in) || Allows(only, c.out) {
			t.Errorf("writeScope %q is %q (%v), which should allow %s and not %s", c.glob, only.Write, err, c.in, c.out)
		}
		if except := (run.Scope{Excluded: only.Write}); Allows(except, c.in) || !Allows(except, c.out) {
			t.Errorf("excludedPaths %q should exclude %s and not %s", c.glob, c.in, c.out)
		}
	}
}

func TestAnExcludedPatternForANameHoldsAtAnyDepth(t *testing.T) {
	parsed, err := Parse(run.Scope{Excluded: []string{"test_*.py", "./conf*.py"}}, t.TempDir())
	for name, allowed := range map[string]bool{"test_a.py": false, "tests/test_a.py": false, "conftest.py": false, "app/config.py": true} {
		if err != nil || Allows(parsed, name) != allowed {
			t.Errorf("%q (%v) allows %s: %v", parsed.Excluded, err, name, !allowed)
		}
	}
	if parsed, err = Parse(run.Scope{Write: []string{"app*"}}, t.TempDir()); err != nil || Allows(parsed, "lib/app.py") {
		t.Errorf("writeScope %q (%v) is wider than it was typed", parsed.Write, err)
	}
}

func TestLetterCaseCountsAsItDoesOnTheSystem(t *testing.T) {
	defer func(was bool) { ignoresCase = was }(ignoresCase)
	for _, ignoresCase = range []bool{false, true} {
		for glob, name := range map[string]string{"src/secret": "src/Secret/a", "SRC": "src/a", "**/*.pem": "a/KEY.PEM"} {
			if got := Allows(run.Scope{Write: []string{glob}}, name); got != ignoresCase {
				t.Errorf("ignoring case %v: writeScope %q allows %s: %v", ignoresCase, glob, name, got)
			}
			if got := Allows(run.Scope{Excluded: []string{glob}}, name); got == ignoresCase {
				t.Errorf("ignoring case %v: excludedPaths %q allows %s: %v", ignoresCase, glob, name, got)
			}
		}
		if got := Guards(run.Scope{Excluded: []string{".Env"}}, ".ENV"); got != ignoresCase {
			t.Errorf("ignoring case %v: .Env guards .ENV: %v", ignoresCase, got)
		}
	}
}

func TestAGlobCoversWhatItsLinksLeadTo(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.MkdirAll(filepath.Join(dir, "app", "spec"), 0o700), os.WriteFile(filepath.Join(dir, "CLAUDE.md"), nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(os.Symlink("CLAUDE.md", filepath.Join(dir, "AGENTS.md")), os.Symlink("app/spec", filepath.Join(dir, "tests"))); err != nil {
		t.Skipf("no links here: %v", err)
	}
	for _, c := range []struct{ glob, link, target, other string }{
		{"AGENTS.md", "AGENTS.md", "CLAUDE.md", "README.md"},
		{"tests", "tests", "app/spec/a.js", "app/a.js"},
		{"tests/unit/*.js", "tests/unit/a.js", "app/spec/unit/a.js", "app/spec/a.js"},
	} {
		except, err := Parse(run.Scope{Excluded: []string{c.glob}}, dir)
		if err != nil || Allows(except, c.link) || Allows(except, c.target) || !Allows(except, c.other) {
			t.Errorf("excludedPaths %q is %q (%v), which should exclude %s and not %s", c.glob, except.Excluded, err, c.target, c.other)
		}
	}
}

func TestAWriteScopeEndsAtItsFolder(t *testing.T) {
	if Allows(run.Scope{Write: []string{"**/*.go"}}, "../a.go") || Allows(run.Scope{Excluded: []string{"**/*.go"}}, "../a.go") {
		t.Error("a file above the run's folder was allowed")
	}
}

func TestWhatIsNoGlobIsRefused(t *testing.T) {
	dir := t.TempDir()
	for glob, reason := range map[string]string{
		" ": "no glob", "src/[": "no glob", "!src": "no glob", "../x": "outside", "a/../..": "outside", filepath.Dir(dir): "outside",
	} {
		if _, err := Parse(run.Scope{Excluded: []string{glob}}, dir); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%q: got %v, want %q", glob, err, reason)
		}
	}
}
