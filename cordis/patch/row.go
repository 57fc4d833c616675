package patch

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// FileName is the name of a profile's patch file. One in the Harness's home applies after it.
const FileName = "cordis.patch.yml"

// Expression is the source of a !!js value, which only the Harness can evaluate.
type Expression string

// Row names a row of the Harness's plugin tree. Its methods take and return a patch file's text.
type Row struct{ ID, Name string }

// Config returns the config that text gives the row, and whether it gives one. The Harness does not
// merge configs: of several entries for the row, the last that has a config decides alone.
func (r Row) Config(text string) (config any, found bool, err error) {
	d, err := parse(text)
	if err != nil {
		return nil, false, err
	}
	if entry := last(configured(r.entries(d.root))); entry != nil {
		return d.values[valueOf(entry.node, "config")], true, nil
	}
	return nil, false, nil
}

// Set returns text with value at key in the row's config, and every byte outside that value kept.
// A value is a bool, an int64, a string, a []string or a map[string]any of these.
func (r Row) Set(text string, key []string, value any) (string, error) {
	if len(key) == 0 {
		return "", errors.New("no key was given")
	}
	d, err := parse(text)
	if err != nil {
		return "", err
	}
	entries := r.entries(d.root)
	target := last(configured(entries))
	if target == nil {
		target = last(entries)
	}
	if target == nil {
		config := nest(key, value)
		rows := append(slices.Clone(d.rows()), map[string]any{"id": r.ID, "config": plain(config)})
		return d.checked(d.appendRow(r.ID, config), rows)
	}
	route := slices.Concat(target.route, []any{"config"}, steps(key))
	rows := replaced(d.rows(), route, plain(value))
	if reflect.DeepEqual(rows, d.rows()) {
		return text, nil
	}
	edited, err := d.set(target.node, append([]string{"config"}, key...), value)
	if err != nil {
		return "", err
	}
	return d.checked(edited, rows)
}

// Unset returns text without key in the row's config, and without what that leaves empty.
func (r Row) Unset(text string, key []string) (string, error) {
	d, err := parse(text)
	if err != nil {
		return "", err
	}
	entries := configured(r.entries(d.root))
	target := last(entries)
	if target == nil || len(key) == 0 {
		return text, nil
	}
	path := append([]string{"config"}, key...)
	parents, err := mappingsTo(target.node, path)
	if err != nil || len(parents) < len(path) || valueOf(parents[len(path)-1], path[len(path)-1]) == nil {
		return text, err
	}
	for len(path) > 1 && len(parents[len(path)-1].Content) == 2 {
		path = path[:len(path)-1]
	}
	route := slices.Concat(target.route, steps(path))
	switch {
	case len(path) == 1 && len(entries) > 1:
		// Without a config of its own, the entry would bring an earlier one back into force.
		edited, err := d.set(target.node, path, map[string]any{})
		if err != nil {
			return "", err
		}
		return d.checked(edited, replaced(d.rows(), route, map[string]any{}))
	case len(path) == 1 && len(target.route) == 1 && len(target.node.Content) == 4:
		return d.checked(d.removeRow(target.node), replaced(d.rows(), target.route, nil))
	default:
		return d.checked(d.removeKey(parents[len(path)-1], path[len(path)-1]), replaced(d.rows(), route, nil))
	}
}

// entry is a mapping that inserts or patches the row.
type entry struct {
	node *yaml.Node
	// route is the indexes and keys that lead to it.
	route []any
}

// entries returns the row's entries in the order that the Harness applies them.
func (r Row) entries(root *yaml.Node) []entry {
	var found []entry
	var inserted func(list *yaml.Node, route []any, depth int)
	inserted = func(list *yaml.Node, route []any, depth int) {
		for i, item := range itemsOf(list) {
			at := slices.Concat(route, []any{i})
			if scalarOf(item, "id") == r.ID {
				found = []entry{{item, at}} // Later patches reach only the newest row of an id.
			} else if scalarOf(item, "group") == "true" && depth < maxGroupDepth {
				inserted(valueOf(item, "config"), append(at, "config"), depth+1)
			}
		}
	}
	for i, item := range itemsOf(root) {
		if list := valueOf(item, "insert"); list != nil && list.ShortTag() != nullTag {
			inserted(list, []any{i, "insert"}, 0)
		} else if name := scalarOf(item, "name"); scalarOf(item, "id") == r.ID && (name == "" || name == r.Name) {
			found = append(found, entry{item, []any{i}})
		}
	}
	return found
}

// maxGroupDepth bounds the search of groups, which aliases can multiply.
const maxGroupDepth = 4

func configured(entries []entry) []entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return valueOf(e.node, "config") == nil })
}

func last(entries []entry) *entry {
	if len(entries) == 0 {
		return nil
	}
	return &entries[len(entries)-1]
}

// mappingsTo returns the mappings that hold the keys of path, as far as there are any.
func mappingsTo(node *yaml.Node, path []string) ([]*yaml.Node, error) {
	var mappings []*yaml.Node
	for i, key := range path {
		switch {
		case node == nil:
			return mappings, nil
		case node.Kind == yaml.AliasNode:
			return nil, fmt.Errorf("line %d takes its settings from the anchor &%s; edit them there", node.Line, node.Value)
		case node.Tag == expressionTag:
			return nil, fmt.Errorf("%s is a !!js expression (line %d); edit it by hand", strings.Join(path[:i], "."), node.Line)
		case node.Kind != yaml.MappingNode:
			return mappings, nil
		}
		mappings, node = append(mappings, node), valueOf(node, key)
	}
	return mappings, nil
}

// checked returns the edited text only if it holds exactly the wanted rows.
func (d *document) checked(edited string, want any) (string, error) {
	after, err := parse(edited)
	if err == nil && reflect.DeepEqual(after.rows(), want) {
		return d.mark + edited, nil
	}
	for node := range d.values {
		if node.Kind == yaml.AliasNode {
			return "", errors.New("the change would reach other settings through a YAML anchor; edit the file by hand")
		}
	}
	return "", errors.New("the row cannot be changed safely in this layout; edit the file by hand")
}

// replaced returns a copy of data with value at route, or with nothing there if value is nil.
func replaced(data any, route []any, value any) any {
	if len(route) == 0 {
		return value
	}
	deletes := len(route) == 1 && value == nil
	if index, ok := route[0].(int); ok {
		list := slices.Clone(data.([]any))
		if deletes {
			return slices.Delete(list, index, index+1)
		}
		list[index] = replaced(list[index], route[1:], value)
		return list
	}
	old, _ := data.(map[string]any)
	key, mapping := route[0].(string), map[string]any{}
	maps.Copy(mapping, old)
	if mapping[key] = replaced(old[key], route[1:], value); deletes {
		delete(mapping, key)
	}
	return mapping
}

func steps(keys []string) []any {
	route := make([]any, len(keys))
	for i, key := range keys {
		route[i] = key
	}
	return route
}

func nest(keys []string, value any) any { return replaced(nil, steps(keys), value) }

// plain returns value as it reads back from a file.
func plain(value any) any {
	switch v := value.(type) {
	case []string:
		return steps(v)
	case map[string]any:
		mapping := maps.Clone(v)
		for key, item := range v {
			mapping[key] = plain(item)
		}
		return mapping
	default:
		return value
	}
}
