package webapi

import (
	"context"

	"dsh-mcp/cordis"
)

func (h *host) Work(context.Context, string) (cordis.Work, error) {
	return cordis.Work{}, unavailable("report a session's work")
}

func (h *host) Stop(context.Context, cordis.Stop) error { return unavailable("stop a session's work") }

func (h *host) KillJobs(context.Context, string, []string) error {
	return unavailable("kill background jobs")
}

func (h *host) DetachJobs(context.Context, string, []string) error {
	return unavailable("detach background jobs")
}
