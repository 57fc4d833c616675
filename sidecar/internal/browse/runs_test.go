package browse_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/browse"
	. "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fake"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/store"
)

// wantRuns pages through a list one run at a time.
func wantRuns(b *Bench, caller access.Caller, query browse.RunsQuery, want ...*run.Record) {
	b.T.Helper()
	query.Verdicts, query.Limit = []run.Verdict{"", run.Completed}, 1
	var got, wanted []string
	for more := true; more; {
		page, hasMore, err := b.Browse.Runs(b.T.Context(), caller, query)
		b.Must(err)
		for _, listed := range page {
			got, query.After = append(got, listed.ID), store.RunCursor{StartedAt: listed.StartedAt, Serial: listed.Serial}
		}
		more = hasMore
	}
	for _, record := range want {
		wanted = append(wanted, record.ID)
	}
	Equal(b, strings.Join(got, " "), strings.Join(wanted, " "))
}

func holderOfToken(b *Bench) access.Caller {
	secret, err := b.Auth.CreateToken(b.T.Context(), "ci", "", nil)
	b.Must(err)
	caller, _ := b.Auth.TokenHolder(b.T.Context(), secret)
	return caller
}

func TestTheListOfRunsKeepsToOwnersAndFilters(t *testing.T) {
	Test(t, "", func(b *Bench) {
		limited, link := holderOfToken(b), filepath.Join(b.TempDir(), "link")
		b.Must(os.Symlink(b.Cwd, link))
		theirs, linked := b.Task(), b.Task(model.Escalate("ls", "to look"))
		theirs.Caller, theirs.Cwd, linked.Cwd = limited, b.TempDir(), link
		old := b.Complete(theirs)
		asking := b.Start(linked)
		behind := b.Start(b.Next(asking))
		time.Sleep(48 * time.Hour)
		fresh := b.Complete(b.Task())

		wantRuns(b, b.Caller, browse.RunsQuery{}, fresh, behind, asking, old)
		wantRuns(b, b.Caller, browse.RunsQuery{Asking: new(true)}, asking)
		yesterday := time.Now().Add(-24 * time.Hour).UnixMilli()
		for _, filter := range []store.RunFilter{{Folder: b.Cwd}, {Folder: link + "/"}, {Since: yesterday}} {
			wantRuns(b, b.Caller, browse.RunsQuery{RunFilter: filter}, fresh, behind, asking)
		}
		wantRuns(b, limited, browse.RunsQuery{RunFilter: store.RunFilter{CallerID: b.Caller.ID}}, old)
		wantRuns(b, limited, browse.RunsQuery{RunFilter: store.RunFilter{IDPrefix: fresh.ID}})
		_, _, err := b.Browse.Runs(b.T.Context(), b.Caller, browse.RunsQuery{RunFilter: store.RunFilter{Folder: "."}})
		b.WantError(err, fault.Invalid, "not an absolute path")
	})
}

func TestUsage(t *testing.T) {
	Test(t, "", func(b *Bench) {
		limited, sub := holderOfToken(b), filepath.Join(b.Cwd, "sub")
		b.Must(os.Mkdir(sub, 0o755))
		spend := func(caller access.Caller, cwd, modelName string, steps ...model.Step) {
			request := b.Task(steps...)
			request.Caller, request.Cwd, request.Model = caller, cwd, &cordis.ModelChoice{Provider: fake.Provider, Model: modelName}
			b.Complete(request)
		}
		spend(b.Caller, b.Cwd, fake.DefaultModel, model.Usage(1, 2, 3))
		firstDay := time.Now().Format(time.DateOnly)
		time.Sleep(48 * time.Hour)
		since, lastDay := time.Now().UnixMilli(), time.Now().Format(time.DateOnly)
		spend(limited, sub, fake.OtherModel, model.Usage(10, 0, 0), model.Subagent(model.Usage(0, 20, 0)), model.Usage(0, 0, 30))
		b.Must(os.Mkdir(filepath.Join(b.Cwd, ".git"), 0o755))

		usage := func(caller access.Caller, since int64, by string) string {
			groups, total, err := b.Browse.Usage(b.T.Context(), caller, since, by)
			b.Must(err)
			return fmt.Sprint(groups, total)
		}
		const small, large, both = " 1 {1 2 3 0}}", " 1 {10 20 30 0}}", " 2 {11 22 33 0}}"
		for by, groups := range map[string]string{
			browse.ByDay:    "{" + lastDay + large + " {" + firstDay + small,
			browse.ByClient: "{ci" + large + " {tester" + small,
			browse.ByModel:  "{" + fake.Provider + "/" + fake.OtherModel + large + " {" + fake.Provider + "/" + fake.DefaultModel + small,
			browse.ByRepo:   "{" + b.Cwd + both,
		} {
			Equal(b, usage(b.Caller, 0, by), "["+groups+"] {"+both)
		}
		Equal(b, usage(b.Caller, since, browse.ByClient), "[{ci"+large+"] {"+large)
		Equal(b, usage(limited, 0, browse.ByClient), "[{ci"+large+"] {"+large)
	})
}
