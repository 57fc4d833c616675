package answerschema

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// maxSteps bounds the walk below, and with it how far references can multiply the validator's work.
const maxSteps = 100_000

var (
	// These keywords hold schemas for the value itself, so a loop through them never ends.
	inPlace     = []string{"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
	inPlaceMaps = []string{"dependentSchemas", "dependencies"}
	// These map names of the user's choosing to schemas.
	schemaMaps = append([]string{"properties", "patternProperties", "$defs", "definitions"}, inPlaceMaps...)
	// These hold data, not schemas.
	literals = []string{"const", "enum", "default", "examples"}

	typeNames = []string{"null", "boolean", "object", "array", "number", "integer", "string"}
)

// checkReferences refuses what the validator does not guard against: it would follow a loop of
// references until the stack overflows, which ends the process.
func checkReferences(root any) error {
	walker := &walker{root: root}
	return walker.visit(root, 0)
}

type walker struct {
	root  any
	steps int
}

// visit checks every schema in the document.
func (w *walker) visit(node any, depth int) error {
	var children []any
	switch node := node.(type) {
	case []any:
		children = node
	case map[string]any:
		if err := errors.Join(checkKeywords(node, depth), w.expand(node, nil)); err != nil {
			return err
		}
		for keyword, value := range node {
			if slices.Contains(schemaMaps, keyword) {
				children = append(children, members(value)...)
			} else if !slices.Contains(literals, keyword) {
				children = append(children, value)
			}
		}
	}
	for _, child := range children {
		if err := w.visit(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func checkKeywords(schema map[string]any, depth int) error {
	if schema["$dynamicRef"] != nil || (depth > 0 && schema["$id"] != nil) {
		return errors.New(`$dynamicRef and nested $id are not supported; refer to definitions as "#/$defs/NAME"`)
	}
	names, isList := schema["type"].([]any)
	if !isList {
		names = []any{schema["type"]}
	}
	for _, name := range names {
		if name, ok := name.(string); ok && !slices.Contains(typeNames, name) {
			return fmt.Errorf("%q is no type; the types are %s", name, strings.Join(typeNames, ", "))
		}
	}
	return nil
}

// expand follows what a schema applies to one value, having come through the references in path.
func (w *walker) expand(node any, path []string) error {
	if w.steps++; w.steps > maxSteps {
		return errors.New("its references multiply too far; make it simpler")
	}
	children, _ := node.([]any)
	if schema, ok := node.(map[string]any); ok {
		for _, keyword := range inPlace {
			if child := schema[keyword]; child != nil {
				children = append(children, child)
			}
		}
		for _, keyword := range inPlaceMaps {
			children = append(children, members(schema[keyword])...)
		}
		if reference, ok := schema["$ref"].(string); ok {
			if err := w.follow(reference, path); err != nil {
				return err
			}
		}
	}
	for _, child := range children {
		if err := w.expand(child, path); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) follow(reference string, path []string) error {
	if slices.Contains(path, reference) {
		return fmt.Errorf("$ref %q leads back to itself", reference)
	}
	pointer, err := url.PathUnescape(reference)
	if err != nil || (pointer != "#" && !strings.HasPrefix(pointer, "#/")) {
		return fmt.Errorf(`$ref %q is not of the form "#/...", and remote schemas are never fetched; put it under $defs`, reference)
	}
	target := w.root
	for _, step := range strings.Split(pointer, "/")[1:] {
		switch node := target.(type) {
		case map[string]any:
			target = node[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]
		case []any:
			target = nil
			if index, err := strconv.Atoi(step); err == nil && 0 <= index && index < len(node) {
				target = node[index]
			}
		}
	}
	if target == nil {
		return fmt.Errorf("$ref %q points at nothing", reference)
	}
	return w.expand(target, append(path, reference))
}

func members(value any) []any {
	object, _ := value.(map[string]any)
	values := make([]any, 0, len(object))
	for _, member := range object {
		values = append(values, member)
	}
	return values
}
