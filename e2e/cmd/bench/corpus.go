package main

import (
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"time"

	"dsh-mcp/e2e/internal/history"
	"dsh-mcp/e2e/internal/rig"
)

// Sizes of the stored sessions' text, in characters.
const titleChars, promptChars, answerChars = 30, 200, 800

// corpus is the READMEs of the pinned Harness's packages. Made-up words would share fewer trigrams
// than real prose does, and so flatter the index.
type corpus struct{ english, chinese []rune }

func readCorpus(t rig.T) *corpus {
	packages, err := filepath.Glob(filepath.Join(rig.Tools(t).Cache, "harness", "node_modules", ".pnpm", "@deepseek-ai+*"))
	rig.Must(t, err)
	c := &corpus{}
	for _, dir := range packages {
		rig.Must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			switch filepath.Base(path) {
			case "README.md":
				c.english = append(c.english, []rune(rig.ReadFile(t, path))...)
			case "README.zh.md":
				c.chinese = append(c.chinese, []rune(rig.ReadFile(t, path))...)
			}
			return err
		}))
	}
	if min(len(c.english), len(c.chinese)) < 100_000 {
		t.Fatalf("the installed Harness has too few READMEs to take text from; delete .cache to install it afresh")
	}
	return c
}

// sessions returns that many, oldest first and every fourth in Chinese. The text is the same in each run.
func (c *corpus) sessions(count, turns int) []history.Session {
	random := rand.New(rand.NewPCG(uint64(count), uint64(turns)))
	sessions := make([]history.Session, count)
	for i := range sessions {
		text := c.english
		if i%4 == 3 {
			text = c.chinese
		}
		excerpt := func(chars int) string { return strings.TrimSpace(string(text[random.IntN(len(text)-chars):][:chars])) }
		session := history.Session{ID: history.NewID(), Title: excerpt(titleChars), At: time.Now().Add(time.Duration(i-count) * time.Minute)}
		for range turns {
			session.Turns = append(session.Turns, history.Turn{Prompt: excerpt(promptChars), Answer: excerpt(answerChars)})
		}
		sessions[i] = session
	}
	return sessions
}
