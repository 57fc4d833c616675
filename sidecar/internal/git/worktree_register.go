package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Entries of a checkout's own git directory.
const (
	sparseFile  = "info/sparse-checkout"
	gitCryptDir = "git-crypt"
)

// register makes the filled directory a linked worktree, by writing git's documented files.
func (s *source) register(ctx context.Context, record worktreeRecord, index []byte) error {
	own := record.repository().ownDir
	files, err := s.headFiles(ctx, record.ref())
	if err != nil {
		return err
	}
	files["commondir"], files["index"] = "../..\n", string(index)
	if len(s.sparse) > 0 {
		files[sparseFile], files["config.worktree"] = s.patterns, coreSection(s.sparse)
	}
	if err := os.WriteFile(filepath.Join(record.Path, ".git"), []byte("gitdir: "+filepath.ToSlash(own)+"\n"), 0o666); err != nil {
		return err
	}
	if record.Base != "" {
		if err := s.createRef(ctx, record.ref(), record.Base); err != nil {
			return err
		}
	}
	return within(record.CommonDir, func(common *os.Root) error {
		if err := writeAll(common, record.registration(), files); err != nil {
			return err
		}
		// git-crypt looks for its keys in a worktree's own git directory. Without them, `git status` and
		// `git diff` fail there, but our own work does not, so a system without links can go on.
		if keys, err := realPath(filepath.Join(s.repo.ownDir, gitCryptDir)); err == nil {
			_ = common.Symlink(keys, filepath.Join(record.registration(), gitCryptDir))
		}
		// Git knows of the worktree from this file on.
		return writeNew(common, filepath.Join(record.registration(), "gitdir"), filepath.ToSlash(record.Path)+"/.git\n")
	})
}

// embed makes dir a repository of its own that borrows objects, so that removing dir removes all of it.
func (s *source) embed(dir, head, objects string, index []byte) error {
	config := "[core]\nrepositoryformatversion = 0\n"
	if s.config.sha256 {
		config = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
	}
	if head == "" {
		head = "ref: " + headsPrefix + "main"
	}
	files := map[string]string{
		"HEAD": head + "\n", "index": string(index), "objects/info/alternates": objects + "\n", sparseFile: s.patterns,
		"config": config + coreSection(s.config.core) + coreSection(s.sparse),
	}
	for _, name := range mirroredFiles {
		if content := readLine(filepath.Join(s.repo.commonDir, name)); content != "" {
			files[name] = content + "\n"
		}
	}
	return within(dir, func(root *os.Root) error {
		return errors.Join(root.MkdirAll(".git/refs", 0o777), writeAll(root, ".git", files))
	})
}

// coreSection writes entries such as "core.eol=lf" as part of a configuration file.
func coreSection(entries []string) string {
	var section strings.Builder
	section.WriteString("[core]\n")
	for _, entry := range entries {
		key, value, hasValue := strings.Cut(strings.TrimPrefix(entry, "core."), "=")
		if !hasValue {
			value = "true"
		}
		fmt.Fprintf(&section, "%s = %s\n", key, cQuote(value))
	}
	return section.String()
}

func writeAll(root *os.Root, dir string, files map[string]string) error {
	for name, content := range files {
		if err := writeNew(root, filepath.Join(dir, name), content); err != nil {
			return err
		}
	}
	return nil
}

// writeNew writes a file by git's own protocol, so that a running git never sees half of it.
func writeNew(root *os.Root, name, content string) error {
	if err := root.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	file, err := root.OpenFile(name+".lock", os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, root.Remove(name+".lock"))
	}
	return root.Rename(name+".lock", name)
}
