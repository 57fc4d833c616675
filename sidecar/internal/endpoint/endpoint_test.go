package endpoint

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyTheWriterRemovesTheFile(t *testing.T) {
	path := DefaultPath(t.TempDir())
	if err := Write(path, File{InstanceID: "second", Token: "t"}); err != nil {
		t.Fatal(err)
	}
	if err := RemoveIfOwn(path, "first"); err != nil {
		t.Fatal(err)
	}
	if file, err := Read(path); err != nil || file.Token != "t" {
		t.Fatalf("after another's removal: %+v, %v", file, err)
	}
	for range 2 {
		if err := RemoveIfOwn(path, "second"); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := Read(path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("after its own removal: %v", err)
	}
}

func TestHome(t *testing.T) {
	t.Setenv("HOME", "/user")
	for _, c := range []struct{ flag, env, want string }{
		{"", "", "/user/.dsh"}, {"", " /env ", "/env"}, {"~/flag", "/env", "/user/flag"},
	} {
		t.Setenv("DSH_HOME", c.env)
		if got := Home(c.flag); got != c.want {
			t.Errorf("Home(%q) with DSH_HOME=%q is %q, want %q", c.flag, c.env, got, c.want)
		}
	}
}

func TestAProfileCannotLeaveItsDirectory(t *testing.T) {
	for _, profile := range []string{"", "web", "..", ".", "../x", "a/b"} {
		if got := StateDir("/h", profile); filepath.Dir(got) != "/h/mcp/profiles" {
			t.Errorf("profile %q is kept in %s", profile, got)
		}
	}
}
