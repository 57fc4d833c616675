package fold_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/harness/fold"
)

func replay(read cordis.Log) *fold.Log {
	log := fold.New(read.Header)
	log.Extend(read)
	return log
}

// check holds a fold to what the agent knows that it did.
func (a *agent) check(log *fold.Log) error {
	for requestID, want := range a.fates {
		prompt, known := log.Prompt(requestID)
		got := fate{Withdrawn: prompt.Withdrawn}
		if prompt.Turn != nil {
			got.Turn = prompt.Turn.Number
		} else if prompt.Waiting() && prompt.Behind != nil {
			got.Behind = prompt.Behind.Reason
		}
		if !known || got != want {
			return fmt.Errorf("prompt %sis %+v, want %+v", requestID, got, want)
		}
	}
	if len(log.Turns) != len(a.ends) {
		return fmt.Errorf("%d turns, want %d", len(log.Turns), len(a.ends))
	}
	for i, turn := range log.Turns {
		var reason string
		if turn.End != nil {
			reason = turn.End.Reason
		}
		if said := strings.Join(turn.Answers, ""); reason != a.ends[i] || said != a.answers[i] {
			return fmt.Errorf("turn %d said %q and ended as %q, want %q and %q", i+1, said, reason, a.answers[i], a.ends[i])
		}
	}
	return nil
}

// sameState compares all that two folds show, but for NextSeq, which counts unseen events too.
func sameState(live, replayed *fold.Log) error {
	describe := func(log fold.Log) string {
		log.NextSeq = 0
		text, _ := json.Marshal(log)
		return string(text)
	}
	got, want := describe(*live), describe(*replayed)
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return fmt.Errorf("live has …%.200s\nand the replay …%.200s", got[max(0, i-100):], want[max(0, i-100):])
		}
	}
	return nil
}

func TestEachPromptIsMatchedToTheTurnThatTookIt(t *testing.T) {
	met := map[string]bool{}
	for seed := range uint64(200) {
		a := newAgent(seed)
		log := fold.New(a.header)
		for range 60 {
			a.step()
			log.Extend(a.read(log.NextSeq))
			if err := a.check(log); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			for _, fate := range a.fates {
				met[fmt.Sprint(fate.Turn > 0, fate.Withdrawn, fate.Behind)] = true
			}
		}
	}
	if len(met) != 5 {
		t.Errorf("want prompts taken, withdrawn, waiting, and parked behind a cancel and a failure; met %v", met)
	}
}

func TestDuplicatesAndOverlapChangeNothing(t *testing.T) {
	for seed := range uint64(300) {
		a := newAgent(seed)
		live := fold.New(a.header)
		var earlier []cordis.Log
		for range 60 {
			a.step()
			overlapping := a.read(live.NextSeq - a.random.Int64N(10))
			switch earlier = append(earlier, overlapping); a.random.IntN(4) {
			case 0:
				live.Extend(overlapping)
			case 1:
				for _, event := range overlapping.Events {
					live.Apply(&event)
					live.Apply(&cordis.Event{Type: cordis.EventStreaming, Seq: 1 << 40})
					live.Apply(&event)
				}
			case 2:
				live.Extend(earlier[a.random.IntN(len(earlier))])
			}
		}
		live.Extend(a.read(live.NextSeq))
		if err := sameState(live, replay(a.read(0))); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if err := a.check(live); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestAForkInheritsTurnsButNoWaitingPrompts(t *testing.T) {
	for seed := range uint64(50) {
		a := newAgent(seed)
		for range 30 {
			a.step()
		}
		a.repair()
		inherited := len(a.ends)
		a.header.SeedLength, a.inbox, a.fates = int64(len(a.events)), [2][]cordis.Queued{}, map[string]fate{}
		for range 30 {
			a.step()
		}
		log := replay(a.read(0))
		if err := a.check(log); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for i, turn := range log.Turns {
			if turn.Inherited != (i < inherited) {
				t.Fatalf("seed %d: turn %d of %d inherited ones has Inherited %v", seed, i+1, inherited, turn.Inherited)
			}
		}
	}
}

// Whatever a log holds, a line an event, the fold takes it, and gives the same in two stretches as in one.
func FuzzFold(f *testing.F) {
	f.Add(uint8(3), `{"type":"agent/inbox/spliced","data":{"target":"next-turn","inserted":[{"id":"m","source":{"rpcId":"r"}}]}}
{"type":"turn/start","data":{"turn":1}}
{"type":"agent/inbox/spliced","data":{"start":-4,"removedCount":9223372036854775807}}
{"type":"tool/call","data":{"callId":"c","name":"ask_user_question","arguments":"{\"questions\":[{\"id\":\"q\"}]}"}}
{"type":"tool/result","data":{"message":{"toolCallId":"c","content":[{"type":"text","text":"{\"pending\":true}"}]}}}
{"type":"user/message","data":{"source":{"kind":"user-question-reply","callId":"c"}}}
{"type":"turn/end","data":{"reason":{"kind":"completed"}}}`)
	f.Add(uint8(1), `{"type":"turn/end"}
{"type":"approval/decided"}
{"type":"turn/start"}
{"type":"tool/call","data":{"name":"bash"}}
{"type":"tool/result","data":{"message":{"content":[{"type":"text","text":"[exit code: 99999999999999999999]"}]}}}
{"type":"assistant/message"}
{"type":"session/end-seed"}`)
	f.Fuzz(func(t *testing.T, cut uint8, text string) {
		var events []cordis.Event
		for line := range strings.Lines(text) {
			var event cordis.Event
			if json.Unmarshal([]byte(line), &event) == nil {
				event.Seq = int64(len(events))
				events = append(events, event)
			}
		}
		stretched := replay(cordis.Log{Events: events[:min(int(cut), len(events))]})
		stretched.Extend(cordis.Log{Events: events})
		if err := sameState(stretched, replay(cordis.Log{Events: events})); err != nil {
			t.Error(err)
		}
	})
}
