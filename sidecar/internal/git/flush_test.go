package git

import (
	"os"
	"testing"

	"dsh-mcp/sidecar/internal/git/gittype"
)

func TestAVersionThatAPowerCutDamagedIsStoredAgain(t *testing.T) {
	for name, damage := range map[string]string{"empty": ": >$f", "cut short": "head -c 20 $f >cut; mv cut $f", "zeros": "head -c 60 /dev/zero >$f"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			root, err := os.OpenRoot(workspace(t, "seq 20 >mine"))
			check(t, err)
			defer root.Close()
			capture := func(store *Store) gittype.Version {
				version, err := store.Capture(root, "mine")
				check(t, err)
				return version
			}
			store := NewStore(t.TempDir())
			capture(store)
			shell(t, store.ObjectDir(), "f=$(echo */*); "+damage+"; touch -t 202001010000 $f")
			store = NewStore(store.dir)
			same(t, "the kept text", textOf(t, store, capture(store)), shell(t, root.Name(), "cat mine"))
		})
	}
}
