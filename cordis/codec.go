package cordis

import (
	"encoding/json"

	"dsh-mcp/cordis/internal/wire"
)

// jsonCodec is gRPC's application/grpc+json, which needs no generated code on either side.
type jsonCodec struct{}

func (jsonCodec) Name() string                       { return "json" }
func (jsonCodec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return wire.Decode(data, v) }
