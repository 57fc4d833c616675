package browse_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/browse"
	et "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fake"
	"dsh-mcp/sidecar/internal/run"
)

var neighbour = access.Named("A Neighbour", "", "")

func sessionOf(b *et.Bench, caller access.Caller, steps ...model.Step) string {
	request := b.Task(steps...)
	request.Caller = caller
	defer time.Sleep(time.Second)
	return b.Start(request).SessionID
}

func wantListed(b *et.Bench, caller access.Caller, request browse.ListRequest, want ...string) browse.Listing {
	b.T.Helper()
	if request.Limit == 0 {
		request.Limit = 10
	}
	listing, err := b.Browse.List(b.T.Context(), caller, request)
	b.Must(err)
	var ids []string
	for _, session := range listing.Sessions {
		ids = append(ids, session.ID)
	}
	et.Equal(b, fmt.Sprint(ids), fmt.Sprint(want))
	return listing
}

func TestList(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		oldest, middle, foreign := sessionOf(b, b.Caller), sessionOf(b, b.Caller), sessionOf(b, neighbour)
		b.Reboot(time.Second)
		gate := b.Harness.Gate()
		b.Start(b.Task(gate.Hold()))
		running, mine := gate.Await(b.T), browse.Filter{Mine: true}

		et.Equal(b, wantListed(b, b.Caller, browse.ListRequest{}, running, foreign, middle, oldest).Sessions[3].Title, model.Title)
		et.Equal(b, wantListed(b, b.Caller, browse.ListRequest{Filter: mine, Limit: 2}, running, middle).Total, 3)
		wantListed(b, b.Caller, browse.ListRequest{Filter: mine, Offset: 2}, oldest)
		wantListed(b, b.Caller, browse.ListRequest{Offset: 99})
		wantListed(b, b.Caller, browse.ListRequest{Filter: browse.Filter{Mine: true, Owner: "a-neighbour"}}, foreign)
		wantListed(b, b.Caller, browse.ListRequest{Running: new(true)}, running)
		wantListed(b, b.Caller, browse.ListRequest{Query: "a neighbour"}, foreign)
		wantListed(b, b.Caller, browse.ListRequest{Query: strings.ToUpper(middle)}, middle)

		version := b.Browse.AwaitListChange(b.T.Context(), 0, time.Now())
		time.AfterFunc(time.Minute, gate.Release)
		et.Equal(b, b.Browse.AwaitListChange(b.T.Context(), version, time.Now().Add(time.Hour)) != version, true)
	})
}

func TestAConfinedCallerFindsOnlyItsOwn(t *testing.T) {
	et.Test(t, `{"restrictToOwner": true}`, func(b *et.Bench) {
		ctx := b.T.Context()
		own, foreign := sessionOf(b, b.Caller, model.Say("my marmoset")), sessionOf(b, neighbour, model.Say("their marmoset"))
		wantListed(b, b.Caller, browse.ListRequest{}, own)
		_, err := b.Browse.List(ctx, b.Caller, browse.ListRequest{Filter: browse.Filter{Owner: neighbour.ID}})
		b.WantError(err, fault.Forbidden, "another caller")

		found, err := b.Browse.Search(ctx, b.Caller, &browse.SearchRequest{
			Query: "marmoset", Messages: true, SessionIDs: []string{own, foreign}, Limit: 9, PerSession: 9, SnippetChars: 99,
		})
		b.Must(err)
		et.Equal(b, fmt.Sprint(len(found.Matches), found.Matches[0].Snippet, found.Unknown), fmt.Sprint(1, "my marmoset", []string{foreign}))

		b.Must(b.Browse.Archive(ctx, neighbour, foreign, false))
		archived, err := b.Browse.ArchivedSessions(ctx, b.Caller)
		b.Must(err)
		et.Equal(b, len(archived)+wantListed(b, b.Caller, browse.ListRequest{}, own).ArchivedTotal, 0)
		b.WantError(b.Browse.Unarchive(ctx, b.Caller, foreign), fault.Forbidden, "belongs to A Neighbour")
	})
}

func TestSearch(t *testing.T) {
	for _, indexed := range []bool{false, true} {
		t.Run(fmt.Sprint("indexed ", indexed), func(t *testing.T) {
			et.Test(t, fmt.Sprintf(`{"searchIndex": %t}`, indexed), func(b *et.Bench) {
				old := b.Complete(b.Task(model.Say("one Narwhal")))
				b.Complete(b.Next(old, model.Say("two narwhals")))
				sessionOf(b, b.Caller)
				b.Reboot(time.Second)
				time.Sleep(time.Minute)
				search := func(request browse.SearchRequest) string {
					request.Query, request.PerSession, request.SnippetChars = cmp.Or(request.Query, "NARWHAL"), 9, 99
					found, err := b.Browse.Search(b.T.Context(), b.Caller, &request)
					b.Must(err)
					var where []string
					for _, match := range found.Matches {
						where = append(where, match.Where+": "+match.Snippet)
					}
					return fmt.Sprint(where, found.More)
				}
				et.Equal(b, search(browse.SearchRequest{Messages: true, Limit: 9}), "[message: one Narwhal message: two narwhals] false")
				et.Equal(b, search(browse.SearchRequest{Messages: true, Limit: 1}), "[message: one Narwhal] true")
				et.Equal(b, search(browse.SearchRequest{Messages: true, Limit: 9, Scan: 1}), "[] false")
				et.Equal(b, search(browse.SearchRequest{Titles: true, Limit: 9}), "[] false")
				et.Equal(b, search(browse.SearchRequest{Titles: true, Limit: 1, Query: "TESTER"}), "[owner: tester] true")
			})
		})
	}
}

func TestRequests(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		refused := b.Start(b.Task(model.Escalate("true", "first")))
		b.WaitFor(refused, time.Minute)
		b.Must(b.Browse.Cancel(b.T.Context(), b.Caller, refused.SessionID))
		asking := b.Start(b.Task(model.Ask("Which?", "red")))
		b.WaitFor(asking, time.Minute)
		sessionOf(b, b.Caller)
		requests := func(query browse.RequestsQuery) browse.Requests {
			result, err := b.Browse.Requests(b.T.Context(), b.Caller, query)
			b.Must(err)
			return result
		}
		// An open request is found however few sessions are read.
		open := requests(browse.RequestsQuery{Limit: 9})
		et.Equal(b, fmt.Sprint(open.Sessions[0].ID, open.Scanned, open.Visible), fmt.Sprint(asking.SessionID, 1, 3))
		et.Equal(b, requests(browse.RequestsQuery{Settled: true, Scan: 9, Limit: 1}).More, true)
		et.Equal(b, requests(browse.RequestsQuery{SessionID: refused.SessionID, Settled: true, Limit: 9}).Sessions[0].Settled.Approvals[0].Outcome, "cancelled")

		b.Harness.Intercept(func(call fake.Call) *fake.Fault {
			if call.Method == "Log" && call.SessionID == refused.SessionID {
				return &fake.Fault{Refuse: &cordis.Error{Code: "internal", Message: "damaged"}}
			}
			return nil
		})
		despite := requests(browse.RequestsQuery{Scan: 9, Limit: 9})
		et.Equal(b, fmt.Sprint(len(despite.Sessions), despite.Unreadable), fmt.Sprint(1, []string{refused.SessionID}))
	})
}

func TestArchive(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		ctx, held := b.T.Context(), b.Start(b.Task(model.Job("sleep 9999")))
		id := held.SessionID
		time.Sleep(time.Second)
		b.WantError(b.Browse.Archive(ctx, b.Caller, id, false), fault.WrongState, "stopActivity: true")
		b.Must(b.Browse.Archive(ctx, b.Caller, id, true))
		b.Ended(held, run.Cancelled)
		et.Equal(b, len(b.Harness.RunningJobs()), 0)
		et.Equal(b, wantListed(b, b.Caller, browse.ListRequest{}).ArchivedTotal, 1)
		wantListed(b, b.Caller, browse.ListRequest{Filter: browse.Filter{IncludeArchived: true}}, id)
		b.Refused(b.Next(held), fault.WrongState, "dsh_unarchive_session")
		_, err := b.Browse.RunCommand(ctx, b.Caller, id, "/compact")
		b.WantError(err, fault.WrongState, "archived")

		b.Must(b.Browse.Unarchive(ctx, b.Caller, id))
		b.Complete(b.Next(held))
	})
}

func TestAForkDoesNotInheritALease(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		first := b.Complete(b.Task(model.Say("shared")))
		leased := b.Next(first, model.Job("sleep 30"))
		leased.Exclusive, leased.PermissionPreset = true, access.FullAccess
		b.Start(leased)
		time.Sleep(time.Second)
		fork, err := b.Browse.Fork(b.T.Context(), neighbour, first.SessionID)
		b.Must(err)
		transcript, err := b.Browse.Transcript(b.T.Context(), neighbour, fork.SessionID)
		b.Must(err)
		et.Equal(b, fmt.Sprint(transcript.Owner.ID, transcript.Permission, transcript.Messages[1].Text), fmt.Sprint(neighbour.ID, access.WorkspaceWrite, "shared"))
	})
}

func TestCommands(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		ctx, id := b.T.Context(), sessionOf(b, b.Caller)
		commands, err := b.Browse.Commands(ctx, b.Caller, id)
		b.Must(err)
		_, err = b.Browse.RunCommand(ctx, b.Caller, id, "/nope now")
		b.WantError(err, cordis.CodeUnknownCommand, "/nope;", "/"+commands[0].Name)
		_, err = b.Browse.RunCommand(ctx, b.Caller, id, "/permission read-only")
		b.Must(err)
		et.Equal(b, b.Permission(id), access.ReadOnly)
	})
}

func TestASessionIsFiledUnderItsFoldersWorkspace(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		workspace, err := b.Browse.Register(b.T.Context(), cordis.Workspace{Path: b.Cwd})
		b.Must(err)
		id := sessionOf(b, b.Caller, model.Subagent())
		filed, err := b.Browse.WorkspaceSessions(b.T.Context(), b.Caller, workspace)
		b.Must(err)
		et.Equal(b, fmt.Sprint(len(filed), filed[0].ID), fmt.Sprint(1, id))
		lost := b.Task()
		lost.Cwd += "-none"
		b.Refused(lost, fault.Invalid, "The registered workspaces are: "+b.Cwd)
	})
}
