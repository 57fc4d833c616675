package cordis

import (
	"encoding/json"
	"runtime"
	"runtime/debug"

	"google.golang.org/grpc/mem"

	"dsh-mcp/cordis/internal/wire"
)

// hugeMessage is a size at which a message's copies outweigh all else that the process holds.
const hugeMessage = 8 << 20

// jsonCodec is gRPC's application/grpc+json, which needs no generated code on either side.
type jsonCodec struct{}

func (jsonCodec) Name() string { return "json" }

func (jsonCodec) Marshal(v any) (mem.BufferSlice, error) {
	data, err := json.Marshal(v)
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

func (jsonCodec) Unmarshal(frames mem.BufferSlice, v any) error {
	data := frames.Materialize()
	if len(data) > hugeMessage {
		// gRPC would keep the frames until the message is decoded. It frees what is then in their place.
		for i, frame := range frames {
			frame.Free()
			frames[i] = mem.SliceBuffer(nil)
		}
		releaseCopies()
		defer releaseCopies()
	}
	return wire.Decode(data, v)
}

// releaseCopies gives back what the collector would let pile up. Pooled buffers take two collections.
func releaseCopies() {
	runtime.GC()
	debug.FreeOSMemory()
}
