package toolkit

import (
	"context"
	"crypto/rand"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"dsh-mcp/sidecar/internal/auth/access"
)

const (
	// OwnRequestPrefix starts the id of each request that the server sends to a client.
	OwnRequestPrefix = "dsh-mcp-"

	rootsKey = "roots"
	// rootsTimeout keeps a client that offers roots and never lists them from losing its call.
	rootsTimeout = 10 * time.Second
)

func (t *Tool) lacksFolder(arguments map[string]any) bool {
	return slices.ContainsFunc(t.Params, func(p Param) bool { return p.folder && arguments[p.name] == nil })
}

// askForRoot asks an older client on the call's own stream; it answers in a request of its own.
// The SDK can do that only for a session that it keeps.
func (s *Set) askForRoot(ctx context.Context, from *origin) string {
	if !from.hasRoots || !from.reply.mayStream {
		return ""
	}
	id, response := OwnRequestPrefix+rand.Text(), make(chan map[string]any, 1)
	s.awaited.Store(id, response)
	defer s.awaited.Delete(id)
	from.reply.send(event(mustEncode(members{{"jsonrpc", "2.0"}, {"id", id}, {"method", "roots/list"}})))
	select {
	case result := <-response:
		var listed mcp.ListRootsResult
		_ = decode(mustEncode(result), &listed) // A refusal, or nonsense, lists none.
		return firstRoot(&listed)
	case <-time.After(rootsTimeout):
	case <-ctx.Done():
	}
	return ""
}

func (s *Set) takeResponse(message *Message) {
	if response, awaited := s.awaited.LoadAndDelete(message.respondsTo); awaited {
		response.(chan map[string]any) <- message.params
	}
}

// firstRoot returns the folder that the client was opened in; those that the user added follow it.
func firstRoot(listed *mcp.ListRootsResult) string {
	for _, root := range listed.Roots {
		if root != nil && directory(root.URI) != "" {
			return directory(root.URI)
		}
	}
	return ""
}

// directory resolves a path or a file: URI. It returns "" unless that is a directory on this machine.
func directory(place string) string {
	dir, _ := access.Directory("", localPath(place, runtime.GOOS))
	return dir
}

func localPath(place, goos string) string {
	rest, isURI := strings.CutPrefix(place, "file://")
	if !isURI {
		return place
	}
	// Some clients put the path in as it is, so ? and # are part of it, and a % may stand alone.
	if decoded, err := url.PathUnescape(rest); err == nil {
		rest = decoded
	}
	if path, ok := strings.CutPrefix(rest, "localhost/"); ok {
		rest = "/" + path
	}
	if goos != "windows" {
		return rest
	}
	if path := strings.TrimPrefix(rest, "/"); strings.IndexByte(path, ':') == 1 {
		rest = path
	} else {
		rest = "//" + strings.TrimLeft(rest, "/") // A share.
	}
	return strings.ReplaceAll(rest, "/", `\`)
}
