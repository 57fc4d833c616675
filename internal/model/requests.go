package model

import "slices"

// Request is one request of an agent's turn. Those for titles and summaries are not recorded.
type Request struct {
	SessionID string
	Model     string
	Effort    string   // "off" when thinking is disabled
	Prompt    string   // the newest prompt, script and all
	Images    []string // that prompt's images, as data URLs
	Tools     []string
	Context   string // what the Harness last said of the agent's circumstances
}

// Record adds to [Model.Requests].
func (m *Model) Record(request Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests = append(m.requests, request)
}

// Requests returns a session's requests so far, or every session's if sessionID is empty.
func (m *Model) Requests(sessionID string) []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.requests), func(r Request) bool {
		return sessionID != "" && r.SessionID != sessionID
	})
}
