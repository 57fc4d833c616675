package git

import (
	"math"
	"strings"
	"testing"
)

func TestAFileFromAnIgnoredFolderIsNotTheRunsContent(t *testing.T) {
	dir := workspace(t, smallRepo+"echo keys >.gitignore"+commit+"mkdir keys; echo SECRET >keys/k; echo old >keys/packed"+settle)
	if !madeBefore(dir+"/keys/k", math.MaxInt64) {
		t.Skip("this file system does not say when a file was made")
	}
	r := track(t, dir, "mv keys/k k; cp -p keys/packed unpacked")
	same(t, "files", r.files, "k:added!ignored unpacked:added")
	same(t, "the secret is in the diff", strings.Contains(r.diff, "SECRET"), false)
}

func TestAnIgnoredFileThatIsRenamedAndAddedToIsNotTheRunsContent(t *testing.T) {
	dir := workspace(t, smallRepo+"echo env >.gitignore"+commit+"echo SECRET >env"+settle)
	if !madeBefore(dir+"/env", math.MaxInt64) {
		t.Skip("this file system does not say when a file was made")
	}
	r := track(t, dir, "mv env env.old; echo more >>env.old; echo fresh >new")
	same(t, "files", r.files, "env.old:added!ignored new:added")
	same(t, "the secret is in the diff", strings.Contains(r.diff, "SECRET"), false)
}
