package toolkit

import (
	"fmt"
	"strings"
)

// Markdown returns the reference of the set's tools and resources, each under a third-level heading.
func (s *Set) Markdown() string {
	var page strings.Builder
	for i := range s.Tools {
		tool := &s.Tools[i]
		fmt.Fprintf(&page, "### `%s`\n\n%s\n\n%s\n\n", tool.Name, tool.Description, tool.Hints.sentence())
		if len(tool.Params) > 0 {
			page.WriteString("| Argument | Type | Meaning |\n|---|---|---|\n")
			writeRows(&page, "", tool.Params)
			page.WriteByte('\n')
		}
	}
	if len(s.Resources) > 0 {
		page.WriteString("### Resources\n\n| URI | Content |\n|---|---|\n")
		for _, resource := range s.Resources {
			fmt.Fprintf(&page, "| `%s` | %s |\n", resource.URI, cell(resource.Description))
		}
		page.WriteByte('\n')
	}
	return page.String()
}

func (h Hints) sentence() string {
	switch {
	case h&ReadOnly != 0:
		return "Read-only."
	case h&Idempotent != 0:
		return "Safe to repeat."
	default:
		return "A repeat may act again."
	}
}

func writeRows(page *strings.Builder, prefix string, params []Param) {
	for _, p := range params {
		kind := p.typeName()
		if p.required {
			kind += ", required"
		}
		fmt.Fprintf(page, "| `%s%s` | %s | %s |\n", prefix, p.name, kind, cell(p.description()))
		if p.shape == objectShape {
			writeRows(page, prefix+p.name+".", p.parts)
		} else if p.shape == listShape && p.parts[0].shape == objectShape {
			writeRows(page, prefix+p.name+"[].", p.parts[0].parts)
		}
	}
}

func (p Param) typeName() string {
	switch {
	case p.choices != nil:
		return "`" + strings.Join(p.choices, "`, `") + "`"
	case p.shape == listShape:
		return "list of " + p.parts[0].typeName()
	default:
		return schemaTypes[p.shape]
	}
}

var cell = strings.NewReplacer("|", `\|`, "\n", " ").Replace
