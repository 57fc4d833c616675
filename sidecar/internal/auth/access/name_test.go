package access

import (
	"strings"
	"testing"
)

func TestANameAndItsIDStandForTheSameCaller(t *testing.T) {
	for _, name := range []string{"My Tool", "tool-", "鲸鱼", strings.Repeat("a", maxIDLength-1) + " cut at a dash"} {
		if id := Named(name, "", "").ID; IDFor(name) != id || IDFor(id) != id {
			t.Errorf("%q has id %q, but they stand for %q and %q", name, id, IDFor(name), IDFor(id))
		}
	}
}
