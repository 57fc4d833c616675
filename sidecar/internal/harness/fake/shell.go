package fake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"dsh-mcp/cordis"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"
)

// writers are the programs that run only if the sandbox lets them change every file that they name.
var writers = []string{"chmod", "cp", "ln", "mkdir", "mv", "rm", "tee", "touch"}

// sandbox says where a tool may write.
type sandbox struct{ mode, root, cache string }

func (s *session) sandbox() sandbox { return sandbox{s.permission, s.header.Cwd, s.inherited().cache} }

func (b sandbox) allows(path string) bool {
	under := func(dir string) bool {
		relative, err := filepath.Rel(dir, path)
		return err == nil && filepath.IsLocal(relative)
	}
	return path == os.DevNull || b.mode == fullAccess || b.mode == workspaceWrite && (under(b.root) || under(b.cache))
}

func (b sandbox) denial() string { return "[sandbox: file access denied under " + b.mode + " mode]" }

// outcome is how a command ended.
type outcome struct {
	output   string
	exitCode int
	timedOut bool
}

func (o outcome) end() cordis.CommandEnd {
	if o.timedOut {
		return cordis.CommandEnd{Signal: "SIGTERM", TimedOut: true}
	}
	return cordis.CommandEnd{ExitCode: &o.exitCode}
}

// String is what the bash tool tells the model.
func (o outcome) String() string {
	text := cmp.Or(o.output, "(no output)")
	if o.timedOut {
		return text + "\n[timed out]"
	}
	if o.exitCode != 0 {
		text = fmt.Sprintf("%s\n[exit code: %d]", strings.TrimSuffix(text, "\n"), o.exitCode)
	}
	return text
}

// run interprets a command line in this process, so that its sleeps follow a bubble's clock.
func (b sandbox) run(ctx context.Context, line string) outcome {
	var out output
	err := b.interpret(ctx, line, &out)
	status, exited := errors.AsType[interp.ExitStatus](err)
	if err != nil && !exited && ctx.Err() == nil {
		return outcome{output: out.text.String() + err.Error() + "\n", exitCode: 2}
	}
	return outcome{output: out.text.String(), exitCode: int(status), timedOut: errors.Is(ctx.Err(), context.DeadlineExceeded)}
}

func (b sandbox) runWithin(ctx context.Context, limit time.Duration, line string) outcome {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return b.run(ctx, line)
}

func (b sandbox) interpret(ctx context.Context, line string, out io.Writer) error {
	program, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil {
		return fmt.Errorf("syntax error: %w", err)
	}
	environment := expand.ListEnviron(append(os.Environ(), "DSH_MCP_CACHE="+b.cache)...)
	shell, err := interp.New(interp.Dir(b.root), interp.Env(environment),
		interp.StdIO(nil, out, out), interp.OpenHandler(b.open), interp.ExecHandlers(b.exec))
	if err != nil {
		return err
	}
	return shell.Run(ctx, program)
}

func (b sandbox) open(ctx context.Context, path string, flag int, mode os.FileMode) (io.ReadWriteCloser, error) {
	if flag&(os.O_WRONLY|os.O_RDWR) != 0 && !b.allows(absolute(interp.HandlerCtx(ctx).Dir, path)) {
		return nil, &fs.PathError{Op: "open", Path: path, Err: errors.New(b.denial())}
	}
	return interp.DefaultOpenHandler()(ctx, path, flag, mode)
}

func (b sandbox) exec(next interp.ExecHandlerFunc) interp.ExecHandlerFunc {
	return func(ctx context.Context, args []string) error {
		shell := interp.HandlerCtx(ctx)
		denied := func(arg string) bool { return !b.allows(absolute(shell.Dir, arg)) }
		switch {
		case args[0] == "sleep" && len(args) == 2:
			d, err := time.ParseDuration(args[1] + "s")
			pause(ctx, d)
			return cmp.Or(err, ctx.Err())
		case slices.Contains(writers, args[0]) && slices.ContainsFunc(args[1:], denied):
			fmt.Fprintln(shell.Stderr, b.denial())
			return interp.ExitStatus(1)
		}
		return next(ctx, args)
	}
}

// output collects what the commands of a pipeline write at once.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}
