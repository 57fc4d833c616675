package toolkit

import (
	"encoding/json"
)

// schema is the part of JSON Schema that every client and model provider takes.
type schema struct {
	Type        string   `json:"type"`
	Description string   `json:"description,omitempty"`
	Enum        []string `json:"enum,omitempty"`
	Default     any      `json:"default,omitempty"`
	Minimum     *int64   `json:"minimum,omitempty"`
	Maximum     *int64   `json:"maximum,omitempty"`
	MinLength   int      `json:"minLength,omitempty"`
	Items       *schema  `json:"items,omitempty"`
	Properties  *members `json:"properties,omitempty"`
	Required    []string `json:"required,omitempty"`
	Additional  any      `json:"additionalProperties,omitempty"`
}

func (p Param) schema() schema {
	s := schema{Type: schemaTypes[p.shape], Description: p.description(), Enum: p.choices, Default: p.fallback}
	switch p.shape {
	case stringShape, textShape:
		if p.required && p.choices == nil {
			s.MinLength = 1
		}
	case integerShape:
		if p.ranged {
			s.Minimum, s.Maximum = &p.least, &p.most
		}
	case listShape:
		s.Items = new(p.parts[0].schema())
	case objectShape:
		s.Properties, s.Additional = new(members), false
		for _, field := range p.parts {
			*s.Properties = append(*s.Properties, member{field.name, field.schema()})
			if field.required {
				s.Required = append(s.Required, field.name)
			}
		}
	case mapShape:
		s.Properties, s.Additional = new(members), schema{Type: "string"}
	case documentShape:
		s.Properties, s.Additional = new(members), true
	case booleanShape:
	}
	return s
}

func (p Param) schemaJSON() json.RawMessage { return mustEncode(p.schema()) }

// openSchema describes an object that may have other fields too.
func openSchema(fields []Param) json.RawMessage {
	s := Object("", "", fields...).schema()
	s.Additional = nil
	return mustEncode(s)
}
