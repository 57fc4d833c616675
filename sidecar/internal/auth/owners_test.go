package auth_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/auth/access"
	et "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fake"
	"dsh-mcp/sidecar/internal/run"
)

// onPage returns a session that nobody owns, in the form that Bench.Next takes.
func onPage(b *et.Bench) *run.Record {
	header, err := b.Harness.Connect().Create(b.T.Context(), cordis.NewSession{Cwd: b.Cwd})
	b.Must(err)
	return &run.Record{SessionID: header.ID}
}

func ownerOf(b *et.Bench, sessionID string) string {
	owner, err := b.Auth.OwnerOf(b.T.Context(), sessionID)
	if b.Must(err); owner == nil {
		return ""
	}
	return owner.Name
}

func TestAnOwnerIsNeverReplaced(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		session := onPage(b)
		b.Harness.Once("Prompt", fake.Fault{Refuse: &cordis.Error{Code: "no", Message: "not now"}})
		b.Ended(b.Start(b.Next(session)), run.Failed)
		et.Equal(b, ownerOf(b, session.SessionID), "")
		b.Complete(b.Next(session))
		b.Complete(from(access.Named("latecomer", "", ""), b.Next(session)))
		et.Equal(b, ownerOf(b, session.SessionID), b.Caller.Name)
	})
}

func TestRestrictToOwnerCoversSubagentsAfterARestart(t *testing.T) {
	et.Test(t, `{"restrictToOwner": true}`, func(b *et.Bench) {
		stranger := access.Named("stranger", "", "")
		reads := func(caller access.Caller, sessionID string) error {
			_, err := b.Browse.Transcript(b.T.Context(), caller, sessionID)
			return err
		}
		own := b.Complete(b.Task(model.Subagent()))
		subagent := b.Harness.Turns("")[1].SessionID
		b.Reboot(time.Second)
		b.WantError(reads(stranger, subagent), fault.Forbidden, "belongs to tester")
		b.Must(reads(b.Caller, subagent))
		b.Refused(from(stranger, b.Next(own)), fault.Forbidden, "belongs to tester")
		et.Equal(b, b.Auth.Sees(stranger, own.SessionID), false)
		b.WantError(reads(stranger, "none"), cordis.CodeSessionNotFound, "was not found")

		unowned := onPage(b)
		b.WantError(reads(stranger, unowned.SessionID), fault.Forbidden, "has no owner", "adopt")
		b.Refused(from(holderOf(b, ""), b.Next(unowned)), fault.Forbidden, "only its own sessions")
		b.Start(from(stranger, b.Next(unowned)))
		b.Must(reads(stranger, unowned.SessionID))
	})
}

func TestVisitsOutlastTheSidecar(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		for range 3 {
			b.Auth.Seen(b.Caller)
		}
		b.Restart()
		client, seen := b.Auth.Client(b.Caller)
		et.Equal(b, int(client.Requests), 3)
		et.Equal(b, seen, 1)
	})
}

func TestTheOldServersOwnersAreImported(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		ctx, own := b.T.Context(), b.Complete(b.Task())
		path := filepath.Join(b.Cwd, "clients.json")
		b.Must(b.Auth.ImportClients(ctx, path))
		b.Must(os.WriteFile(path, []byte("\ufeff"+`{"clients": [{"id": "unknown", "name": "鲸鱼", "requests": 41}, {}],`+"\r\n"+`"sessions": {
			"old": {"ownerId": "unknown", "ownerName": "鲸鱼", "createdAt": 1}, "newer": {"ownerId": "unknown", "ownerName": "鲸鱼", "createdAt": 2, "cwd": 7},
			"`+own.SessionID+`": {"ownerId": "usurper"}, "nobodys": {}}}`), 0o600))
		b.Must(b.Auth.ImportClients(ctx, path))

		whale := access.Named("鲸鱼", "", "")
		owned, err := b.Auth.Owned(ctx, whale)
		b.Must(err)
		et.Equal(b, len(owned), 2)
		et.Equal(b, owned[0].SessionID, "newer")
		client, _ := b.Auth.Client(whale)
		et.Equal(b, int(client.Requests), 41)
		et.Equal(b, ownerOf(b, own.SessionID), b.Caller.Name)
	})
}
