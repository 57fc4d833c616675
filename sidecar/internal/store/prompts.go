package store

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/run"
)

// promptDir has a file for each prompt that waits to be sent. They are no rows, since a deleted
// row lingers in the database's journal.
func (s *Store) promptDir() string { return filepath.Join(filepath.Dir(s.Path), "prompts") }

func (s *Store) promptPath(requestID string) string {
	return filepath.Join(s.promptDir(), filepath.Base(requestID+".json"))
}

// PutPrompt keeps a prompt, durably, until it is erased.
func (s *Store) PutPrompt(requestID string, content []cordis.Part) error {
	return s.explain(file.WriteJSON(s.promptPath(requestID), content))
}

// Prompt returns a prompt that is kept.
func (s *Store) Prompt(requestID string) (content []cordis.Part, found bool, err error) {
	data, err := os.ReadFile(s.promptPath(requestID))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, s.explain(err)
	}
	err = json.Unmarshal(data, &content)
	return content, err == nil, nil
}

// ErasePrompt removes a prompt, if it is kept.
func (s *Store) ErasePrompt(requestID string) error {
	if err := os.Remove(s.promptPath(requestID)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// EraseStrayPrompts removes those that a process kept and died before it had recorded their run.
func (s *Store) EraseStrayPrompts(ctx context.Context) error {
	entries, _ := os.ReadDir(s.promptDir())
	records, err := s.Unsettled(ctx)
	if err != nil || s.Refusal != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(s.promptDir(), entry.Name())
		waits := slices.ContainsFunc(records, func(record run.Record) bool {
			return slices.ContainsFunc(record.Steps, func(step run.Step) bool { return s.promptPath(step.RequestID) == path })
		})
		// A young file may belong to a run that is about to be recorded.
		if info, statErr := entry.Info(); statErr == nil && !waits && time.Since(info.ModTime()) > time.Minute {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}
