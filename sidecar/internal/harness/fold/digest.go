package fold

import (
	"cmp"
	"slices"
	"strings"

	"dsh-mcp/cordis"
)

// A digest lists at most this many of each kind.
const (
	maxFiles     = 50
	maxCommands  = 20
	maxFailures  = 10
	maxDecisions = 20
	// maxOutputBytes is shared by the commands whose output it shows.
	maxOutputBytes = 4000
)

// Digest is the evidence of what some turns did. Nothing in it is the model's claim.
type Digest struct {
	FilesChanged []string `json:"filesChanged"`
	// FilesFrom is "git", or "fileTools" where what shell commands changed is not known.
	FilesFrom string `json:"filesFrom"`
	// FilesNote says why files may be missing after all.
	FilesNote string `json:"filesNote,omitempty"`
	// Overlapped means that another session's run worked in the same checkout, so some files may be its.
	Overlapped      bool         `json:"overlapped,omitempty"`
	Commands        []Command    `json:"commands"`
	FailedToolCalls []Failure    `json:"failedToolCalls"`
	Decisions       []Decision   `json:"decisions,omitempty"`
	ToolCalls       int          `json:"toolCalls"`
	Usage           cordis.Usage `json:"usage"`
	Model           string       `json:"model,omitempty"`
	ElapsedMs       int64        `json:"elapsedMs"`
	// Omitted counts what was cut from each list. The last commands and failures are kept.
	Omitted map[string]int `json:"omitted,omitempty"`
}

// DigestOf sums up a session's own turns and its subagents'. An open turn is timed until now.
func DigestOf(own, subagents []Turn, now int64) Digest {
	digest := Digest{FilesChanged: []string{}, Commands: []Command{}, FailedToolCalls: []Failure{}}
	// A session's own work comes last, so that a cut spares it.
	for _, turns := range [][]Turn{subagents, own} {
		for _, turn := range turns {
			digest.Commands = append(digest.Commands, turn.Commands...)
			for _, read := range turn.JobOutputs {
				if command := digest.commandOf(read.Job); command != nil {
					command.Output = LastLines(strings.TrimPrefix(command.Output+"\n"+read.Output, "\n"), outputBytes)
				}
			}
			digest.FailedToolCalls = append(digest.FailedToolCalls, turn.Failures...)
			digest.Decisions = append(digest.Decisions, turn.Decisions...)
			digest.ToolCalls += turn.ToolCalls
			digest.Usage = AddUsage(digest.Usage, turn.Usage)
		}
	}
	for _, turn := range own {
		if turn.Model != "" {
			digest.Model = turn.Model
		}
		digest.ElapsedMs = max(0, turn.Until(now)-own[0].StartedAt)
	}
	digest.Commands = digest.Commands[digest.omit("commands", len(digest.Commands)-maxCommands):]
	digest.FailedToolCalls = digest.FailedToolCalls[digest.omit("failedToolCalls", len(digest.FailedToolCalls)-maxFailures):]
	// Any of them may be a grant, so a subagent's counts as much as the session's own.
	if len(subagents) > 0 {
		slices.SortStableFunc(digest.Decisions, func(a, b Decision) int { return cmp.Compare(a.At, b.At) })
	}
	digest.Decisions = digest.Decisions[digest.omit("decisions", len(digest.Decisions)-maxDecisions):]
	digest.KeepOutput(maxOutputBytes)
	return digest
}

// commandOf returns the command that became a job, or nil. A restarted Harness uses the same ids again.
func (d *Digest) commandOf(job string) *Command {
	for i := len(d.Commands) - 1; i >= 0 && job != ""; i-- {
		if d.Commands[i].Job == job {
			return &d.Commands[i]
		}
	}
	return nil
}

// KeepOutput leaves output only to the commands that failed and to the last one, in equal shares of size bytes.
func (d *Digest) KeepOutput(size int) {
	d.Commands = slices.Clone(d.Commands)
	var shown []*Command
	for i := range d.Commands {
		if command := &d.Commands[i]; i+1 < len(d.Commands) && command.ExitCode != nil && *command.ExitCode == 0 {
			command.Output = ""
		} else if command.Output != "" {
			shown = append(shown, command)
		}
	}
	// What a short one leaves of its share goes to the longer ones.
	slices.SortStableFunc(shown, func(a, b *Command) int { return len(a.Output) - len(b.Output) })
	for i, command := range shown {
		command.Output = LastLines(command.Output, size/(len(shown)-i))
		size -= len(command.Output)
	}
}

// SetJobs tells the commands that went on in the background how they ended.
func (d *Digest) SetJobs(jobs []cordis.Job) {
	for _, job := range jobs {
		switch command := d.commandOf(job.ID); {
		case command == nil:
		case job.EndedAt == 0:
			command.Note = noteStillRunning
		case job.Killed:
			command.Note = "killed in the background"
		default:
			if command.ExitCode = job.ExitCode; command.Note == noteStillRunning {
				command.Note = noteBackground
			}
		}
	}
	d.KeepOutput(maxOutputBytes)
}

// SetFiles records which files changed, and how that is known.
func (d *Digest) SetFiles(paths []string, from string) {
	delete(d.Omitted, "filesChanged")
	kept := len(paths) - d.omit("filesChanged", len(paths)-maxFiles)
	d.FilesChanged, d.FilesFrom = append([]string{}, paths[:kept]...), from
}

func (d *Digest) omit(list string, excess int) int {
	if excess <= 0 {
		return 0
	}
	if d.Omitted == nil {
		d.Omitted = map[string]int{}
	}
	d.Omitted[list] = excess
	return excess
}

// FileCount counts the changed files, also those that were cut from the list.
func (d *Digest) FileCount() int { return len(d.FilesChanged) + d.Omitted["filesChanged"] }

// Tokens counts every token that the models read or wrote, cached ones too.
func (d *Digest) Tokens() int64 {
	return d.Usage.Input + d.Usage.Output + d.Usage.CacheRead + d.Usage.CacheWrite
}

// Until returns when the turn ended or, if it is open, now.
func (t *Turn) Until(now int64) int64 {
	if t.End == nil {
		return now
	}
	return t.EndedAt
}

// Written is what the assistant wrote in some turns.
type Written struct {
	// Answers are its messages, untrimmed.
	Answers []string `json:"answers,omitempty"`
	// Thoughts is its reasoning, kept only where it wrote no text at all.
	Thoughts []string `json:"thoughts,omitempty"`
}

// WrittenIn collects what the assistant wrote in the turns.
func WrittenIn(turns []Turn) Written {
	var written Written
	for _, turn := range turns {
		written.Answers = append(written.Answers, turn.Answers...)
		written.Thoughts = append(written.Thoughts, turn.Thoughts...)
	}
	if len(written.Answers) > 0 {
		written.Thoughts = nil
	}
	return written
}

// Text joins the trimmed answers with blank lines.
func (w Written) Text() string {
	trimmed := make([]string, len(w.Answers))
	for i, answer := range w.Answers {
		trimmed[i] = strings.TrimSpace(answer)
	}
	return strings.Join(trimmed, "\n\n")
}

// AddUsage sums two counts of tokens.
func AddUsage(a, b cordis.Usage) cordis.Usage {
	return cordis.Usage{
		Input: a.Input + b.Input, Output: a.Output + b.Output,
		CacheRead: a.CacheRead + b.CacheRead, CacheWrite: a.CacheWrite + b.CacheWrite,
	}
}
