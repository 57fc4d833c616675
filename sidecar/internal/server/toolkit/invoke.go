package toolkit

import (
	"cmp"
	"context"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var errArguments = rpcError(jsonrpc.CodeInvalidParams, "arguments must be a JSON object")

// callTool takes a call from its arguments to its result, or to the next round of input.
func (s *Set) callTool(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	tool := s.tool(request.Params.Name)
	callCtx, from, call := begin(ctx)
	sent := from.arguments
	if len(request.Params.Arguments) > 0 && decode(request.Params.Arguments, &sent) != nil {
		return nil, errArguments
	}
	last, err := s.lastRound(request, call)
	if err != nil {
		return nil, err
	}
	reader := normaliser{strict: s.Strict, closed: tool.Closed || tool.Hints&OpenWorld != 0}
	arguments, err := reader.fields("", tool.Params, sent)
	if call.notes = reader.notes; err != nil {
		return s.failed(tool.Name, err, call.notes), nil
	}

	told := codexProject(request.Params.Meta)
	if told == "" && tool.lacksFolder(arguments) {
		if capabilities := request.ClientCapabilities(); last.Count == 0 && capabilities != nil && capabilities.RootsV2 != nil {
			return s.nextRound(tool, call, last, mcp.InputRequestMap{rootsKey: &mcp.ListRootsParams{}}), nil
		}
		told = cmp.Or(last.Root, s.askForRoot(callCtx, from))
	}
	call.Caller.Project = cmp.Or(told, call.Caller.Project)
	call.Caller.Sandbox = codexSandbox(request.Params.Meta, call.Caller.Project)
	call.CanDefer = s.hasTasksFor(request.ClientCapabilities()) && request.ProtocolVersion() >= firstStateless

	defer reportProgress(ctx, request, from, call)()
	result, err := s.run(callCtx, tool, call, arguments)
	if ask, ok := errors.AsType[*AskError](err); ok && call.CanAsk {
		last.State = ask.State
		return s.nextRound(tool, call, last, requestsFor(ask.Forms)), nil
	}
	switch {
	case err != nil:
		return s.failed(tool.Name, err, call.notes), nil
	case call.task != nil:
		return nil, s.deferCall(call)
	case call.wakes != nil:
		result.Meta = mcp.Meta{MetaKeyWake: call.wakes}
	}
	return result, nil
}

func (s *Set) run(ctx context.Context, tool *Tool, call *Call, arguments map[string]any) (_ *mcp.CallToolResult, err error) {
	defer s.contain(tool.Name, &err)
	out, err := tool.run(ctx, call, arguments)
	if err != nil {
		return nil, err
	}
	return succeeded(tool, out, call.notes)
}

// reportProgress sends the call's progress, if its client asked for that and can be sent any.
func reportProgress(ctx context.Context, request *mcp.CallToolRequest, from *origin, call *Call) (stop func()) {
	token := request.Params.GetProgressToken()
	if token == nil || from.reply != nil && !from.reply.mayStream {
		return func() {}
	}
	return call.startProgress(token, func(progress *mcp.ProgressNotificationParams) {
		if from.reply != nil {
			progress.ProgressToken = from.progressToken
			from.reply.notify("notifications/progress", progress)
		} else {
			_ = request.Session.NotifyProgress(ctx, progress) // The reply will meet the same fate.
		}
	})
}
