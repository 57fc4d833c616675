//go:build linux

package faults_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

// link carries one JSON-RPC request at a time. The end of ctx drops its connection.
type link interface {
	send(ctx context.Context, request string) (gjson.Result, error)
	close()
}

var (
	errDown = errors.New("the Harness is down")
	// errUnfit marks an answer that no client could act on. Any other error is worth a retry.
	errUnfit = errors.New("unfit answer")
)

type httpLink struct {
	client func() (client rig.Client, up bool)
}

func (l httpLink) send(ctx context.Context, request string) (gjson.Result, error) {
	client, up := l.client()
	if !up {
		return gjson.Result{}, errDown
	}
	reply, err := client.Send(ctx, http.MethodPost, []byte(request))
	switch {
	case err != nil:
		return reply.Result, err
	case reply.Status == http.StatusOK && reply.Get("jsonrpc").Exists():
		return reply.Result, nil
	// Each reload makes a new token, which the next try reads.
	case reply.Status == http.StatusUnauthorized, reply.Status == http.StatusServiceUnavailable && reply.Get("error").Exists():
		return reply.Result, errors.New(reply.Body)
	default:
		return reply.Result, fmt.Errorf("%w: HTTP %d %.300q", errUnfit, reply.Status, reply.Body)
	}
}

func (httpLink) close() {}

// stdioLink is a client of the bridge. To drop its connection is to kill the bridge.
type stdioLink struct {
	command func() *exec.Cmd
	bridge  *exec.Cmd
	input   io.Writer
	output  *bufio.Reader
}

func (l *stdioLink) send(ctx context.Context, request string) (gjson.Result, error) {
	if l.bridge == nil {
		if err := l.start(); err != nil {
			return gjson.Result{}, fmt.Errorf("%w: %w", errUnfit, err)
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
		l.close()
		return gjson.Result{}, ctx.Err()
	case err != nil:
		return gjson.Result{}, fmt.Errorf("%w: the bridge ended: %w", errUnfit, err)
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

func (l *stdioLink) close() {
	if l.bridge != nil {
		_ = l.bridge.Process.Kill()
		_ = l.bridge.Wait()
		l.bridge = nil
	}
}
