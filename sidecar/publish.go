package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/endpoint"
)

// rewritePause is the time between attempts at a file that could not be written.
const rewritePause = time.Second

// keepWriting calls write and, if that fails as on a full disk, warns and goes on trying in the
// background until the activation ends. The warning has one verb, for the error.
func (a *activation) keepWriting(ctx context.Context, warning string, write func() error) {
	err := write()
	if err == nil {
		return
	}
	a.Logger.Warn(fmt.Sprintf(warning, err))
	a.rewrites.Go(func() {
		for err != nil {
			select {
			case <-ctx.Done():
				return
			case <-time.After(rewritePause):
				err = write()
			}
		}
	})
}

// mainToken returns the configured token, or else the generated one, which it makes the first time.
func (a *activation) mainToken(ctx context.Context) string {
	// A token that is not published is of use to nobody, and its user wants none on disk.
	if a.config.Token != "" || !a.config.WriteEndpointFile {
		return cmp.Or(a.config.Token, a.Secret)
	}
	path := endpoint.TokenPath(a.home, a.Profile)
	kept, err := file.ReadText(path)
	switch {
	case config.GeneratedTokenForm.Match(kept):
		return string(kept)
	case !errors.Is(err, os.ErrNotExist):
		a.Logger.Warn(path + " holds no usable token, so a new one is in use")
	}
	a.keepWriting(ctx, "the token is not saved yet, and changes if the Harness restarts first: %v", func() error {
		return file.Write(path, []byte(a.Secret+"\n"))
	})
	return a.Secret
}

// publish writes the endpoint files. Without them the endpoint still serves those who know it.
func (a *activation) publish(ctx context.Context, content endpoint.File) (unpublish func()) {
	const warning = "the endpoint file is not written yet, so clients cannot find the server: %v; " +
		"make room, make its directory writable, or set endpointFile"
	paths := []string{endpoint.ProfilePath(a.home, a.Profile), cmp.Or(a.config.EndpointFile, endpoint.DefaultPath(a.home))}
	for _, path := range paths {
		a.keepWriting(ctx, warning, func() error { return errors.Join(a.RemoveOnDispose(ctx, path), endpoint.Write(path, content)) })
	}
	return func() {
		for _, path := range paths {
			if err := endpoint.RemoveIfOwn(path, a.ID); err != nil {
				a.Logger.Warn("the endpoint file was not removed", "error", err)
			}
		}
	}
}

// stateSettings tells `dsh-mcp config` which settings are in effect, even where they close the route.
func (a *activation) stateSettings(ctx context.Context) (withdraw func()) {
	path := endpoint.LoadedPath(a.home, a.Profile)
	loaded := endpoint.Loaded{InstanceID: a.ID, PID: a.HarnessPID, Digests: endpoint.Digests(a.Config), Problems: a.closings()}
	a.keepWriting(ctx, "`dsh-mcp config set` cannot tell what is in effect yet: %v", func() error { return file.WriteJSON(path, loaded) })
	return func() {
		loaded.UnloadedAt = time.Now()
		if file.WriteJSON(path, loaded) != nil {
			_ = os.Remove(path)
		}
	}
}

// closings returns the problems that close a route.
func (a *activation) closings() (messages []string) {
	for _, problem := range a.problems {
		if problem.Fatal {
			messages = append(messages, problem.Message)
		}
	}
	return messages
}
