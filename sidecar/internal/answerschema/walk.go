package answerschema

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// The validator cannot be stopped, and its work can grow exponentially with the depth of a schema or
// an answer. So both are walked first, within these bounds.
const (
	maxSteps = 300_000
	maxDepth = 100
)

var (
	// These keywords hold schemas for the value itself, so a loop through them never ends.
	inPlace     = []string{"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
	inPlaceMaps = []string{"dependentSchemas", "dependencies"}
	// These map names of the user's choosing to schemas.
	schemaMaps = append([]string{"properties", "patternProperties", "$defs", "definitions"}, inPlaceMaps...)
	// These hold data, not schemas.
	literals = []string{"const", "enum", "default", "examples"}

	typeNames = []string{"null", "boolean", "object", "array", "number", "integer", "string"}

	unescapeStep = strings.NewReplacer("~1", "/", "~0", "~")
	errTooDeep   = fmt.Errorf("it is nested over %d deep; make it flatter", maxDepth)
)

// walker goes through one schema document.
type walker struct {
	root  any
	steps int
	// draft7 means that a keyword was used in a way that later drafts ignore.
	draft7 bool
}

// check refuses, before a run is paid for, a schema that no answer could be held to.
func (w *walker) check(node any, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	var children []any
	switch node := node.(type) {
	case []any:
		children = node
	case map[string]any:
		if err := cmp.Or(checkKeywords(node, depth), w.expand(node, nil, nil)); err != nil {
			return err
		}
		_, tuple := node["items"].([]any)
		w.draft7 = w.draft7 || tuple || node["dependencies"] != nil
		for keyword, value := range node {
			if slices.Contains(schemaMaps, keyword) {
				children = append(children, members(value)...)
			} else if !slices.Contains(literals, keyword) {
				children = append(children, value)
			}
		}
	}
	for _, child := range children {
		if err := w.check(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func checkKeywords(schema map[string]any, depth int) error {
	if schema["$dynamicRef"] != nil || (depth > 0 && schema["$id"] != nil) {
		return errors.New(`$dynamicRef and nested $id are not supported; refer to definitions as "#/$defs/NAME"`)
	}
	// The validator divides in floating point, where 19.99 is no multiple of 0.01.
	if step, ok := schema["multipleOf"].(float64); ok && (step <= 0 || math.Mod(step*1024, 1) != 0) {
		return fmt.Errorf("multipleOf %v cannot be checked exactly; leave it out, or ask for a whole number of smaller units", step)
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

// weigh takes at least as many steps as validating value against node would.
func (w *walker) weigh(node, value any, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	return w.expand(node, nil, func(schema map[string]any) error {
		for member, child := range partsOf(schema, value) {
			if child == nil {
				continue
			}
			if err := w.weigh(child, member, depth+1); err != nil {
				return err
			}
		}
		return nil
	})
}

// partsOf pairs each member of a value with the schemas, or nils, that may apply to it.
func partsOf(schema map[string]any, value any) iter.Seq2[any, any] {
	return func(yield func(member, child any) bool) {
		pair := func(member any, children ...any) bool {
			return !slices.ContainsFunc(children, func(child any) bool { return !yield(member, child) })
		}
		object, _ := value.(map[string]any)
		properties, _ := schema["properties"].(map[string]any)
		patterned := members(schema["patternProperties"])
		for name, member := range object {
			if !pair(member, patterned...) || !pair(name, schema["propertyNames"]) ||
				!pair(member, properties[name], schema["additionalProperties"], schema["unevaluatedProperties"]) {
				return
			}
		}
		list, _ := value.([]any)
		for i, member := range list {
			if !pair(member, at(schema["prefixItems"], i), at(schema["items"], i), schema["additionalItems"],
				schema["contains"], schema["unevaluatedItems"]) {
				return
			}
		}
	}
}

// at returns the schema for a list's item, from a keyword that has one for each or one for all.
func at(keyword any, index int) any {
	each, isList := keyword.([]any)
	switch {
	case !isList:
		return keyword
	case 0 <= index && index < len(each):
		return each[index]
	default:
		return nil
	}
}

// expand shows use, if given, each schema that node applies to one value. It has come through the
// references in path.
func (w *walker) expand(node any, path []string, use func(schema map[string]any) error) error {
	if w.steps++; w.steps > maxSteps {
		return errors.New("it takes too long to check; make it simpler")
	}
	children, _ := node.([]any)
	if schema, ok := node.(map[string]any); ok {
		if use != nil {
			if err := use(schema); err != nil {
				return err
			}
		}
		for _, keyword := range inPlace {
			if child := schema[keyword]; child != nil {
				children = append(children, child)
			}
		}
		for _, keyword := range inPlaceMaps {
			children = append(children, members(schema[keyword])...)
		}
		if reference, ok := schema["$ref"].(string); ok {
			if err := w.follow(reference, path, use); err != nil {
				return err
			}
		}
	}
	for _, child := range children {
		if err := w.expand(child, path, use); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) follow(reference string, path []string, use func(map[string]any) error) error {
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
			target = node[unescapeStep.Replace(step)]
		case []any:
			target = nil
			if index, err := strconv.Atoi(step); err == nil {
				target = at(node, index)
			}
		default:
			target = nil
		}
	}
	if target == nil {
		return fmt.Errorf("$ref %q points at nothing", reference)
	}
	return w.expand(target, append(path, reference), use)
}

func members(value any) []any {
	object, _ := value.(map[string]any)
	values := make([]any, 0, len(object))
	for _, member := range object {
		values = append(values, member)
	}
	return values
}
