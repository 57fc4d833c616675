//go:build linux

package faults_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"

	"dsh-mcp/internal/soak"

	"github.com/tidwall/gjson"
)

// stdioLink is a client of the bridge. To drop its connection is to kill the bridge.
type stdioLink struct {
	command func() *exec.Cmd
	bridge  *exec.Cmd
	input   io.Writer
	output  *bufio.Reader
}

func (l *stdioLink) Send(ctx context.Context, request string) (gjson.Result, error) {
	if l.bridge == nil {
		if err := l.start(); err != nil {
			return gjson.Result{}, fmt.Errorf("%w: %w", soak.ErrUnfit, err)
		}
	}
	running := l.bridge.Process
	spare := context.AfterFunc(ctx, func() { _ = running.Kill() })
	line := ""
	_, err := io.WriteString(l.input, request+"\n")
	for err == nil && !gjson.Get(line, "id").Exists() {
		line, err = l.output.ReadString('\n')
	}
	switch spared := spare(); {
	case !spared:
		l.Close()
		return gjson.Result{}, ctx.Err()
	case err != nil:
		return gjson.Result{}, fmt.Errorf("%w: the bridge ended: %w", soak.ErrUnfit, err)
	default:
		return gjson.Parse(line), nil
	}
}

func (l *stdioLink) start() error {
	bridge := l.command()
	input, inputErr := bridge.StdinPipe()
	output, outputErr := bridge.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, bridge.Start()); err != nil {
		return err
	}
	l.bridge, l.input, l.output = bridge, input, bufio.NewReader(output)
	return nil
}

func (l *stdioLink) Close() {
	if l.bridge != nil {
		_ = l.bridge.Process.Kill()
		_ = l.bridge.Wait()
		l.bridge = nil
	}
}
