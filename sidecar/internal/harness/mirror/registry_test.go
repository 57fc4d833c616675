package mirror_test

import (
	"cmp"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/harness/fake"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/harness/mirror"
)

type bench struct {
	*mirror.Registry
	t       *testing.T
	harness *fake.Harness
	host    *fake.Conn
}

func inBubble(t *testing.T, test func(bench)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b := bench{t: t, harness: fake.New(t)}
		b.host = b.harness.Connect()
		b.Registry = mirror.New(b.host, mirror.Hooks{Asked: func(*mirror.Request) {}, Wrote: func(string) {}, Outdated: func() {}})
		b.must(b.Watch(t.Context()))
		test(b)
	})
}

func (b bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b bench) want(want string, got ...any) {
	b.t.Helper()
	if text := fmt.Sprintln(got...); text != want+"\n" {
		b.t.Errorf("got %s, want %s", text, want)
	}
}

// say prompts a session, or a new one, and lets a second pass.
func (b bench) say(id string, steps ...model.Step) string {
	if id == "" {
		header, err := b.host.Create(b.t.Context(), cordis.NewSession{})
		b.must(err)
		id = header.ID
	}
	b.harness.TypeOnPage(b.t, id, model.Script(steps...))
	time.Sleep(time.Second)
	return id
}

func (b bench) open(id string) *mirror.Session {
	session, err := b.Open(b.t.Context(), id)
	b.must(err)
	b.t.Cleanup(session.Close)
	return session
}

func (b bench) next(session *mirror.Session) <-chan struct{} {
	changed, err := session.Next(b.t.Context())
	b.must(err)
	return changed
}

// turns returns each turn's answer and end.
func (b bench) turns(session *mirror.Session) (turns []string) {
	b.next(session)
	session.View(func(state mirror.State) {
		for _, turn := range state.Turns {
			turns = append(turns, fmt.Sprint(turn.Answers, cmp.Or(turn.End, &cordis.TurnEnd{Reason: "open"}).Reason))
		}
	})
	return turns
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func TestAnOpenSessionFollowsTheFeedThroughAGap(t *testing.T) {
	inBubble(t, func(b bench) {
		session := b.open(b.say("", model.Say("one")))
		changed := b.next(session)
		b.say(session.ID, model.Say("two"))
		b.want("true [[one]completed [two]completed]", closed(changed), b.turns(session))

		changed = b.next(session)
		resume := b.harness.DropNotices()
		b.say(session.ID, model.Say("three"))
		resume()
		b.want("true [[one]completed [two]completed [three]completed]", closed(changed), b.turns(session))
	})
}

func TestEventsDuringAReadAreNotLost(t *testing.T) {
	inBubble(t, func(b bench) {
		id := b.say("", model.Sleep(time.Minute), model.Say("meanwhile"))
		b.harness.Once("Log", fake.Fault{DelayReply: time.Hour})
		b.want("[[meanwhile]completed]", b.turns(b.open(id)))
	})
}

func TestWhatACrashLostIsForgotten(t *testing.T) {
	inBubble(t, func(b bench) {
		gate := b.harness.Gate()
		session := b.open(b.say("", gate.Hold(), model.Say("never stored")))
		gate.Release()
		synctest.Wait()
		b.want("[[never stored]completed]", b.turns(session))
		b.harness.Restart()
		b.want("[[]interrupted]", b.turns(session))

		// Such a log is read whole each time, which must not count as a change.
		changed := b.next(session)
		_, err := session.Refresh(b.t.Context())
		b.must(err)
		b.want("false", closed(changed))
	})
}

func TestATurnThatLogsNoEndIsEnded(t *testing.T) {
	inBubble(t, func(b bench) {
		session := b.open(b.say("", b.harness.Gate().Hold(), model.Fail(400, "never sent")))
		b.harness.CancelOnPage(session.ID)
		synctest.Wait()
		b.want("[[]aborted]", b.turns(session))
	})
}

func TestASubagentsNewsReachesItsParent(t *testing.T) {
	inBubble(t, func(b bench) {
		gate := b.harness.Gate()
		session := b.open(b.say("", model.Subagent(model.Subagent(gate.Hold(), model.Ask("Which?", "red")))))
		changed := b.next(session)
		gate.Release()
		time.Sleep(time.Second)
		row, _ := b.Row(gate.Await(b.t))
		requests := b.Requests(session.ID)
		b.want("true true 1 0", closed(changed), row.RootID == session.ID, len(requests), len(b.Requests("another")))
		b.want("true false", requests[0].Tell("caller"), requests[0].Tell("caller"))

		b.must(b.host.Answer(b.t.Context(), cordis.Answer{Key: requests[0].Key, Verdict: cordis.VerdictRefuse}))
		b.want("true cancelled", closed(requests[0].Closed), requests[0].Outcome)
		time.Sleep(time.Second)
		b.harness.Restart()
		b.next(session)
		var own []fold.Turn
		session.View(func(state mirror.State) { own = append(own, *state.LastTurn()) })
		turns, err := b.SubagentTurns(b.t.Context(), session.ID, own)
		b.must(err)
		b.want("2", len(turns))
	})
}

func TestTheListIsLoadedOnceAndThenFollowsTheFeed(t *testing.T) {
	inBubble(t, func(b bench) {
		loads := 0
		b.harness.Intercept(func(call fake.Call) *fake.Fault {
			if call.Method == "Sessions" {
				loads++
			}
			return nil
		})
		rows := func() (described []string) {
			list, err := b.List(b.t.Context())
			b.must(err)
			for _, row := range list.Entries {
				described = append(described, fmt.Sprint(b.Title(b.t.Context(), &row.Row), " ", row.Live, row.Running))
			}
			return described
		}
		older := b.say("")
		b.say("")
		_, err := b.host.Create(b.t.Context(), cordis.NewSession{})
		b.must(err)
		// The blank one is lost.
		b.harness.Restart()
		b.want("[Scripted session false false Scripted session false false]", rows())
		_, changed := b.ListChanged()
		b.say(older, model.Sleep(time.Hour))
		b.want("[Scripted session true true Scripted session false false] true 1", rows(), closed(changed), loads)

		time.Sleep(time.Minute)
		b.must(b.Reload(b.t.Context()))
		b.want("2", loads)
	})
}
