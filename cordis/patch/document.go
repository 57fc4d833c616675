package patch

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"
)

const (
	byteOrderMark = "\ufeff"
	expressionTag = "!!js"
	nullTag       = "!!null"
)

// document is a parsed patch file.
type document struct {
	// mark is the byte order mark, if any, that came before text.
	mark, text string
	// root is nil in a file of only comments and space.
	root   *yaml.Node
	values map[*yaml.Node]any
}

func parse(text string) (*document, error) {
	if !utf8.ValidString(text) {
		return nil, errors.New("it is not UTF-8 text")
	}
	body := strings.TrimPrefix(text, byteOrderMark)
	d := &document{mark: text[:len(text)-len(body)], text: body, values: map[*yaml.Node]any{}}
	decoder := yaml.NewDecoder(strings.NewReader(body))
	var first, second yaml.Node
	if err := decoder.Decode(&first); errors.Is(err, io.EOF) {
		return d, nil
	} else if err != nil {
		return nil, fmt.Errorf("it is not valid YAML: %s", strings.TrimPrefix(err.Error(), "yaml: "))
	}
	if err := decoder.Decode(&second); !errors.Is(err, io.EOF) {
		return nil, errors.New("it holds more than one YAML document, and the Harness reads only files with one")
	}
	root := first.Content[0]
	if root.ShortTag() == nullTag && root.Value == "" {
		return d, nil
	} else if root.Kind != yaml.SequenceNode {
		return nil, errors.New("it must be a list of entries, each beginning with \"- \"")
	}
	d.root = root
	_, err := d.decode(root)
	return d, err
}

func (d *document) rows() []any {
	if d.root == nil {
		return []any{}
	}
	return d.values[d.root].([]any)
}

// decode reads a node as the Harness does: with no merge keys, no dates and no repeated keys.
func (d *document) decode(node *yaml.Node) (value any, err error) {
	switch node.Kind {
	case yaml.AliasNode:
		var known bool
		if value, known = d.values[node.Alias]; !known {
			return nil, fmt.Errorf("the alias on line %d refers to itself", node.Line)
		}
	case yaml.SequenceNode:
		value, err = d.decodeAll(node.Content)
	case yaml.MappingNode:
		value, err = d.decodeMapping(node)
	default:
		value = decodeScalar(node)
	}
	d.values[node] = value
	return value, err
}

func (d *document) decodeAll(nodes []*yaml.Node) ([]any, error) {
	values := make([]any, len(nodes))
	for i, node := range nodes {
		var err error
		if values[i], err = d.decode(node); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (d *document) decodeMapping(node *yaml.Node) (map[string]any, error) {
	values, err := d.decodeAll(node.Content)
	mapping := map[string]any{}
	for i := 0; i < len(values); i += 2 {
		key := node.Content[i]
		if _, repeated := mapping[key.Value]; repeated {
			return nil, fmt.Errorf("line %d repeats a key, which the Harness refuses", key.Line)
		}
		mapping[key.Value] = values[i+1]
	}
	return mapping, err
}

func decodeScalar(node *yaml.Node) any {
	var value any
	if node.Tag == expressionTag {
		return Expression(node.Value)
	} else if node.Decode(&value) != nil {
		return node.Value
	}
	switch v := value.(type) {
	case nil, bool:
		return v
	case int:
		return int64(v)
	case float64:
		if !math.IsNaN(v) && !math.IsInf(v, 0) {
			return v
		}
	}
	return node.Value
}

func resolved(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func itemsOf(list *yaml.Node) []*yaml.Node {
	if list = resolved(list); list == nil || list.Kind != yaml.SequenceNode {
		return nil
	}
	return list.Content
}

// pairOf returns nil if mapping has no such key, or is no mapping.
func pairOf(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	mapping = resolved(mapping)
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			return mapping.Content[i], mapping.Content[i+1]
		}
	}
	return nil, nil
}

func valueOf(mapping *yaml.Node, name string) *yaml.Node {
	_, value := pairOf(mapping, name)
	return value
}

func scalarOf(mapping *yaml.Node, name string) string {
	if value := resolved(valueOf(mapping, name)); value != nil && value.ShortTag() != nullTag {
		return value.Value
	}
	return ""
}
