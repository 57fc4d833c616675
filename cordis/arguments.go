package cordis

import "encoding/json"

// ReadArguments fills each pointer from the argument of exactly that name, as the Harness reads
// them: decoding into a struct would let "Command" stand in for the command that really runs. A
// model may write anything, and what does not fit is left empty.
func (c *ToolCall) ReadArguments(fields map[string]any) {
	var arguments map[string]json.RawMessage
	_ = json.Unmarshal(c.Arguments, &arguments)
	for name, field := range fields {
		if value, given := arguments[name]; given {
			_ = json.Unmarshal(value, field)
		}
	}
}
