package relay

import (
	"fmt"
	"os/exec"
	"runtime"
	"time"
)

// browserGrace is how long an opener gets to fail. Some stay for as long as the browser does.
const browserGrace = 2 * time.Second

// openBrowser shows one of the Harness's own addresses on this machine's desktop.
func openBrowser(address string) error {
	argv := []string{"xdg-open"}
	switch runtime.GOOS {
	case "darwin":
		argv = []string{"open"}
	case "windows":
		argv = []string{"rundll32", "url.dll,FileProtocolHandler"}
	}
	ended := make(chan error, 1)
	//nolint:gosec,noctx // The program is one of three, and the browser must outlive the call.
	go func() { ended <- exec.Command(argv[0], append(argv[1:], address)...).Run() }()
	select {
	case err := <-ended:
		if err != nil {
			return fmt.Errorf("no browser was opened (%s: %w); open %s yourself", argv[0], err, address)
		}
	case <-time.After(browserGrace):
	}
	return nil
}
