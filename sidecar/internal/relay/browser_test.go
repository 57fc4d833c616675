package relay

import (
	"context"
	"strings"
	"testing"
)

func TestOnlyTheBrowserGetsTheSignInToken(t *testing.T) {
	const page = "http://127.0.0.1:1/"
	options := Options{SignIn: func(_ context.Context, pageURL string) (string, error) { return pageURL + "?token=launch", nil }}
	for address, want := range map[string]string{page: page + "?token=launch", page + "?sessionId=s": page + "?token=launch#sessionId=s"} {
		if got := options.signedIn(t.Context(), address); got != want {
			t.Errorf("for %s the browser gets %s, want %s", address, got, want)
		}
	}
	t.Setenv("PATH", t.TempDir())
	if err := options.openBrowser(t.Context(), page); err == nil || !strings.Contains(err.Error(), "open "+page+" yourself") {
		t.Errorf("with no opener: %v", err)
	}
}
