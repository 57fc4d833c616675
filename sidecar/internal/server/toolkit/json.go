package toolkit

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

// members is a JSON object that keeps its order.
type members []member

type member struct {
	name  string
	value any
}

func (m members) MarshalJSON() ([]byte, error) {
	parts := make([][]byte, len(m))
	for i, member := range m {
		value, err := encode(member.value)
		if err != nil {
			return nil, err
		}
		parts[i] = append(append(mustEncode(member.name), ':'), value...)
	}
	return append(append([]byte{'{'}, bytes.Join(parts, []byte{','})...), '}'), nil
}

// encode leaves <, > and & as they are, since models read the text. Its strings are valid Unicode.
func encode(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return validUnicode(bytes.TrimSuffix(out.Bytes(), []byte{'\n'})), err
}

// mustEncode is for values of this package's own making, or that came from JSON.
func mustEncode(value any) []byte {
	data, err := encode(value)
	if err != nil {
		panic(err)
	}
	return data
}

// decode reads exactly one value, and keeps numbers as they were written.
func decode(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if _, err := decoder.Token(); err != io.EOF {
		return errors.New("more follows the first value")
	}
	return nil
}

func tooDeep(data []byte) bool {
	depth, inString := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			inString = !inString
		case inString:
			if c == '\\' {
				i++
			}
		case c == '{' || c == '[':
			if depth++; depth > MaxNesting {
				return true
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return false
}

// dig returns the value at a path of names in decoded JSON, or nil.
func dig(value any, path ...string) any {
	for _, name := range path {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	return value
}

func indent(data []byte) string {
	var out bytes.Buffer
	_ = json.Indent(&out, data, "", "  ") // It was encoded here.
	return out.String()
}
