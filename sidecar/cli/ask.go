package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
)

// interactive reports whether a person can both see a question and type the answer.
func (a *app) interactive() bool { return isTerminal(a.stdin) && isTerminal(a.stderr) }

// ask shows prompt on stderr and returns the next line typed, trimmed, or io.EOF.
func (a *app) ask(ctx context.Context, prompt string) (string, error) {
	if a.answers == nil {
		a.answers = readLines(a.stdin)
	}
	_, _ = fmt.Fprint(a.stderr, prompt)
	select {
	case line, open := <-a.answers:
		if open {
			return strings.TrimSpace(line), nil
		}
		a.notef("")
		return "", io.EOF
	case <-ctx.Done():
		a.notef("")
		return "", context.Cause(ctx)
	}
}

// dropTypedAhead forgets the lines typed since the last prompt, which may have been withdrawn: a
// "y" meant for one approval must not grant the next.
func (a *app) dropTypedAhead() {
	for len(a.answers) > 0 {
		<-a.answers
	}
}

// readLines reads for the rest of the process's life: a read of a terminal cannot be cancelled.
func readLines(r io.Reader) <-chan string {
	lines := make(chan string, 1024)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(r); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	return lines
}
