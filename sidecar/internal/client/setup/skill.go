package setup

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	dshmcp "dsh-mcp"
	"dsh-mcp/sidecar/internal/base/file"
)

const skillName = "delegate-to-dsh"

// PutSkill plans to give the entry's client this version's Skill.
func (e Entry) PutSkill() (Change, error) {
	change, ours, err := e.skill()
	switch {
	case !ours || change.skillIsCurrent() || e.Launcher().Relays():
		return change, err
	case change.File.Exists():
		change.Lines = []string{"- the Skill that is there, which differs"}
	}
	change.Lines, change.text = append(change.Lines, "+ the Skill "+skillName), dshmcp.Skill()
	return change, nil
}

// RemoveSkill plans to delete the Skill, unless an entry of ours with another name needs it.
func (e Entry) RemoveSkill() (Change, error) {
	change, ours, err := e.skill()
	needed := slices.ContainsFunc(e.withOthers(), func(other Entry) bool { return other.id() != e.id() && other.Ours() })
	if ours && change.File.Exists() && !needed {
		change.Lines = []string{"- the Skill " + skillName}
		change.deleteFile, change.deleteDir, change.backUp = true, true, !change.skillIsCurrent()
	}
	return change, err
}

// skill reads the Skill's file. One that is linked or read-only is not ours: the user manages it.
func (e Entry) skill() (change Change, ours bool, err error) {
	if e.skillsDir == "" {
		return Change{}, false, nil
	}
	path := filepath.Join(e.skillsDir, skillName, "SKILL.md")
	if change.File, err = file.ReadDocument(path); err != nil {
		return Change{}, false, err
	}
	change.backUp = true
	return change, !isLink(path) && !isLink(filepath.Dir(path)) && change.File.Writable() == nil, nil
}

func (c Change) skillIsCurrent() bool {
	return slices.Equal(strings.Fields(strings.TrimPrefix(c.File.Text, "\ufeff")), strings.Fields(dshmcp.Skill()))
}

func isLink(path string) bool {
	info, err := os.Lstat(path)
	// Windows' junctions are irregular files.
	return err == nil && info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) != 0
}
