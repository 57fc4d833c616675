package toolkit

import (
	"context"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/fault"
)

const (
	jsonType = "application/json"
	// codeNoResource is what revisions before 2026-07-28 give for an unknown URI.
	codeNoResource = -32002
)

func (r Resource) isTemplate() bool { return strings.HasSuffix(r.URI, "}") }

func (r Resource) match(uri string) (variable string, ok bool) {
	if !r.isTemplate() {
		return "", uri == r.URI
	}
	prefix, _, _ := strings.Cut(r.URI, "{")
	escaped, ok := strings.CutPrefix(uri, prefix)
	variable, err := url.PathUnescape(escaped)
	return variable, ok && err == nil && variable != ""
}

func (s *Set) listResources() *mcp.ListResourcesResult {
	result := &mcp.ListResourcesResult{Cacheable: uncached, Resources: []*mcp.Resource{}}
	for _, r := range s.Resources {
		if !r.isTemplate() {
			result.Resources = append(result.Resources, &mcp.Resource{URI: r.URI, Name: r.Name, Description: r.Description, MIMEType: jsonType})
		}
	}
	return result
}

func (s *Set) listTemplates() *mcp.ListResourceTemplatesResult {
	result := &mcp.ListResourceTemplatesResult{Cacheable: uncached, ResourceTemplates: []*mcp.ResourceTemplate{}}
	for _, r := range s.Resources {
		if r.isTemplate() {
			result.ResourceTemplates = append(result.ResourceTemplates,
				&mcp.ResourceTemplate{URITemplate: r.URI, Name: r.Name, Description: r.Description, MIMEType: jsonType})
		}
	}
	return result
}

func (s *Set) readResource(ctx context.Context, request *mcp.ReadResourceRequest) (mcp.Result, error) {
	uri := request.Params.URI
	for _, resource := range s.Resources {
		variable, ok := resource.match(uri)
		if !ok {
			continue
		}
		ctx, _, call := begin(ctx)
		document, err := resource.Read(ctx, call, variable)
		if err != nil {
			return nil, readError(err)
		}
		data, err := encode(document)
		if err != nil {
			return nil, err
		}
		contents := &mcp.ResourceContents{URI: uri, MIMEType: jsonType, Text: indent(data)}
		return &mcp.ReadResourceResult{Cacheable: uncached, Contents: []*mcp.ResourceContents{contents}}, nil
	}
	unknown := rpcError(codeNoResource, "unknown resource %s; resources/list has those on offer", quote(uri))
	if request.ProtocolVersion() >= firstStateless {
		unknown.Code = jsonrpc.CodeInvalidParams
	}
	unknown.Data = mustEncode(map[string]string{"uri": textcut.Head(uri, maxErrorUnits)})
	return nil, unknown
}

func readError(err error) error {
	code := int64(jsonrpc.CodeInvalidParams)
	if cause := fault.Of(err); cause.Retryable() || cause.Code == fault.Internal || cause.Code == cordis.CodeUnavailable {
		code = jsonrpc.CodeInternalError
	}
	return rpcError(code, "%s", textcut.Ellipsis(err.Error(), maxErrorUnits))
}
