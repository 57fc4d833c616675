package evidence_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
	. "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/evidence"
	"dsh-mcp/sidecar/internal/fault"
)

// readEvents pages to the end, and writes each event as its text, with a star for a subagent's.
func readEvents(b *Bench, query evidence.EventQuery) (texts []string, last evidence.EventPage) {
	b.T.Helper()
	for !last.ReachedEnd {
		var err error
		last, err = b.Evidence.Events(b.T.Context(), b.Caller, query)
		b.Must(err)
		if encoded, _ := json.MarshalIndent(last, "", "  "); len(last.Events) > 1 && len(encoded) > query.PageBytes {
			b.T.Errorf("a page has %d bytes", len(encoded))
		}
		for _, event := range last.Events {
			if text := strings.TrimSpace(event.Text); event.Subagent != "" {
				texts = append(texts, "*"+text)
			} else if event.Tool != "subagent" {
				texts = append(texts, text)
			}
		}
		if query.AfterSeq != nil {
			query.AfterSeq = &last.NextAfterSeq
		} else {
			query.Cursor = last.NextCursor
		}
	}
	return texts, last
}

func TestEventsOfAnyPageSizeJoinToTheWhole(t *testing.T) {
	Test(t, "", func(b *Bench) {
		record := b.Complete(b.Task(model.Bash("echo 1"), model.Subagent(model.Bash("echo 2; exit 3"), model.Say("child")), model.Bash("echo 4"), model.Say("done")))
		for _, query := range []evidence.EventQuery{{PageBytes: 24_000}, {PageBytes: 24_000, Limit: 1}, {PageBytes: 1200}, {}} {
			query.SessionID = record.SessionID
			texts, last := readEvents(b, query)
			Equal(b, strings.Join(texts, "|"), "echo 1|1|*echo 2; exit 3|*2\n[exit code: 3]|child|echo 4|4")
			Equal(b, last.Running, false)
		}
		texts, _ := readEvents(b, evidence.EventQuery{SessionID: record.SessionID, AfterSeq: new(int64(0)), Limit: 1, Types: []string{cordis.EventToolResult, cordis.EventAssistant}})
		Equal(b, strings.Join(texts, "|"), "1|child|4|done")
		_, err := b.Evidence.Events(b.T.Context(), b.Caller, evidence.EventQuery{SessionID: record.SessionID, Cursor: "5,1:2:true"})
		b.WantError(err, fault.Invalid, "start again")
	})
}

func TestLongOutputLosesItsMiddleUnlessAskedForWhole(t *testing.T) {
	Test(t, "", func(b *Bench) {
		steps := make([]model.Step, 40)
		for i := range steps {
			steps[i] = model.Bash(fmt.Sprintf("seq 5000; echo end%d", i))
		}
		query := evidence.EventQuery{SessionID: b.Complete(b.Task(steps...)).SessionID, Types: []string{cordis.EventToolResult}, PageBytes: 24_000}
		for maxChars, lines := range map[int]int{0: 5001, 2000: 0} {
			query.MaxChars = maxChars
			texts, _ := readEvents(b, query)
			Equal(b, len(texts), len(steps))
			for i, text := range texts {
				Equal(b, strings.HasPrefix(text, "1\n2\n") && strings.HasSuffix(text, fmt.Sprint("5000\nend", i)), true)
				Equal(b, strings.Count(text, "\n")+1 == lines || lines == 0 && len(text) < 2020, true)
			}
		}
	})
}

func TestAWaitForEventsEndsWithTheNextOneOrWithTheWork(t *testing.T) {
	Test(t, "", func(b *Bench) {
		record := b.Start(b.Task(model.Subagent(model.Sleep(time.Minute), model.Bash("echo late"), model.Sleep(time.Minute)), model.Sleep(time.Minute)))
		query := evidence.EventQuery{SessionID: record.SessionID, PageBytes: 24_000, Until: time.Now().Add(Patience)}
		var texts []string
		for running := true; running; {
			more, page := readEvents(b, query)
			if len(page.Events) == 0 && page.Running {
				b.T.Fatal("the wait ended with nothing")
			}
			texts, running, query.Cursor = append(texts, more...), page.Running, page.NextCursor
		}
		Equal(b, strings.Join(texts[:2], "|"), "*echo late|*late")
		Equal(b, len(texts), 3)
		Equal(b, time.Until(query.Until) > Patience-time.Hour, true)
	})
}
