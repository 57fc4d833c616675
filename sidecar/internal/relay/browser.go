package relay

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"time"
)

// browserGrace is how long an opener gets to fail. Some stay for as long as the browser does.
const browserGrace = 2 * time.Second

// signedIn returns what to give a browser in place of an address of the page. The sign-in token
// controls the whole Harness, so it goes into no result and no error.
func (o *Options) signedIn(ctx context.Context, address string) string {
	if o.SignIn == nil {
		return address
	}
	page, query, _ := strings.Cut(address, "?")
	entry, err := o.SignIn(ctx, page)
	if err != nil || entry == page {
		return address
	}
	// Signing in ends in a redirect, across which a browser keeps only the fragment.
	return strings.TrimSuffix(entry+"#"+query, "#")
}

// openBrowser shows one of the Harness's own addresses on this machine's desktop.
func (o *Options) openBrowser(ctx context.Context, address string) error {
	argv := []string{"xdg-open"}
	switch runtime.GOOS {
	case "darwin":
		argv = []string{"open"}
	case "windows":
		argv = []string{"rundll32", "url.dll,FileProtocolHandler"}
	}
	argv = append(argv, o.signedIn(ctx, address))
	ended := make(chan error, 1)
	//nolint:gosec,noctx // The program is one of three, and the browser must outlive the call.
	go func() { ended <- exec.Command(argv[0], argv[1:]...).Run() }()
	select {
	case err := <-ended:
		if err != nil {
			return fmt.Errorf("no browser was opened (%s: %w); open %s yourself", argv[0], err, address)
		}
	case <-time.After(browserGrace):
	}
	return nil
}
