package toolkit

import (
	"fmt"
	"strings"
)

// Markdown returns the reference of the set's tools and resources, each under a third-level heading.
// An argument that several tools share is described under the first.
func (s *Set) Markdown() string {
	var page strings.Builder
	described := map[string]string{}
	for i := range s.Tools {
		tool := &s.Tools[i]
		fmt.Fprintf(&page, "### `%s`\n\n%s%s\n\n", tool.Name, tool.Description, tool.Hints.sentence())
		writeArguments(&page, tool, described)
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
		return " Read-only."
	case h&Idempotent != 0:
		return " Safe to repeat."
	default:
		return ""
	}
}

// writeArguments notes in described which tool first had an argument's name, and which its very rows.
func writeArguments(page *strings.Builder, tool *Tool, described map[string]string) {
	var table strings.Builder
	var others []string
	shared := map[string][]string{}
	for _, p := range tool.Params {
		var rows strings.Builder
		writeRows(&rows, "", []Param{p})
		other := described[rows.String()]
		if first := described[p.name]; first == "" {
			described[p.name] = tool.Name
		} else if p.doc == "" && strings.Contains(tool.Description, first+"'s") {
			// The description itself refers to that tool's arguments, to keep tools/list small.
			other = first
		}
		if other == "" {
			described[rows.String()] = tool.Name
			table.WriteString(rows.String())
			continue
		}
		if shared[other] == nil {
			others = append(others, other)
		}
		name := "`" + p.name + "`"
		if p.required {
			name += " (required)"
		}
		shared[other] = append(shared[other], name)
	}
	for _, other := range others {
		fmt.Fprintf(page, "As for `%s`: %s.\n\n", other, strings.Join(shared[other], ", "))
	}
	if table.Len() > 0 {
		fmt.Fprintf(page, "| Argument | Type | Meaning |\n|---|---|---|\n%s\n", &table)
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
