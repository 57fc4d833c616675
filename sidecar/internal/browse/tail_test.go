package browse_test

import (
	"fmt"
	"testing"
	"time"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/auth/access"
	. "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fake"
)

func TestAStoredSessionsTailComesFromTheIndexOnlyWhileThatIsCurrent(t *testing.T) {
	Test(t, `{"searchIndex": true}`, func(b *Bench) {
		request := b.Task(model.Say("One."), model.Bash("true"), model.Say("Two."))
		request.PermissionPreset = access.ReadOnly
		first := b.Complete(request)
		b.Reboot(time.Minute)
		time.Sleep(time.Hour)
		readsLog := func() (read bool) {
			remove := b.Harness.Intercept(func(call fake.Call) *fake.Fault {
				read = read || call.Method == "Log"
				return nil
			})
			tail, err := b.Browse.Tail(b.T.Context(), b.Caller, first.SessionID, 2)
			remove()
			b.Must(err)
			want, err := b.Browse.Transcript(b.T.Context(), b.Caller, first.SessionID)
			b.Must(err)
			want.Earlier, want.Messages = tail.Earlier, want.Messages[tail.Earlier:]
			Equal(b, fmt.Sprint(tail), fmt.Sprint(want))
			return read
		}
		Equal(b, readsLog(), false)
		_, err := b.Browse.Tail(b.T.Context(), holderOfToken(b), first.SessionID, 2)
		b.WantError(err, fault.Forbidden, "only its own sessions")

		// No notice tells of this, as when another Harness writes to the log.
		b.Harness.DropNotices()
		b.Harness.TypeOnPage(b.T, first.SessionID, model.Script(model.Say("Three.")))
		time.Sleep(time.Minute)
		Equal(b, readsLog(), true)
	})
}
