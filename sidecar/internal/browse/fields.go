package browse

import (
	"context"
	"slices"

	"dsh-mcp/sidecar/internal/base/textmatch"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/store"
)

// The fields of a session that a query can match, in the order tried.
const (
	WhereTitle     = "title"
	WhereCwd       = "cwd"
	WhereOwner     = "owner"
	WhereSessionID = "sessionId"
	WhereMessage   = "message"
)

// fieldMatcher looks for one query in sessions' fields, all but their messages.
type fieldMatcher struct {
	mirror  *mirror.Registry
	owners  store.Owners
	matches func(string) bool
	sketch  textmatch.Sketch
	// namesAnOwner means that a session may match by its owner, of whom its sketch knows nothing.
	namesAnOwner bool
}

func (b *Browser) newFieldMatcher(v *view, query string) *fieldMatcher {
	matches := textmatch.Matcher(query)
	return &fieldMatcher{
		mirror: b.Mirror, owners: v.owners, matches: matches, sketch: textmatch.SketchOf(query),
		namesAnOwner: slices.ContainsFunc(v.owners.Names(), matches),
	}
}

// match returns the first field that matches, and that field's text.
func (m *fieldMatcher) match(ctx context.Context, row *mirror.Entry) (where, text string) {
	if !m.namesAnOwner && !row.MayContain(&m.sketch) {
		return "", ""
	}
	owner := ""
	if record := m.owners.Of(row.RootID); record != nil {
		owner = record.Name
	}
	for _, field := range [...][2]string{
		{WhereTitle, m.mirror.Title(ctx, &row.Row)}, {WhereCwd, row.Cwd}, {WhereOwner, owner}, {WhereSessionID, row.ID},
	} {
		if m.matches(field[1]) {
			return field[0], field[1]
		}
	}
	return "", ""
}
