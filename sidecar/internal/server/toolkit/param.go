package toolkit

import (
	"fmt"
	"slices"
	"strings"
)

type shape int

const (
	stringShape shape = iota
	textShape
	integerShape
	booleanShape
	listShape
	objectShape
	mapShape
	documentShape
)

var schemaTypes = [...]string{"string", "string", "integer", "boolean", "array", "object", "object", "object"}

// Param is one argument, or one field or item of an argument. An optional one that is sent as
// null, a blank string or an empty list counts as absent.
type Param struct {
	name, doc        string
	shape            shape
	required, strict bool
	folder           bool
	fallback         any
	least, most      int64
	ranged           bool
	choices          []string
	// parts are an object's fields, or a list's one item.
	parts []Param
}

// String is a name, id or path; space around it is dropped.
func String(name, doc string) Param { return Param{name: name, doc: doc, shape: stringShape} }

// Folder is a [String] that names the directory to work in. Only a call that leaves it out has the
// client asked for its roots, which then give the caller's Project.
func Folder(name, doc string) Param {
	return Param{name: name, doc: doc, shape: stringShape, folder: true}
}

// Text is a string that is kept exactly as it was sent.
func Text(name, doc string) Param { return Param{name: name, doc: doc, shape: textShape} }

// Enum is one of a few strings, in any letter case.
func Enum(name, doc string, choices ...string) Param {
	return Param{name: name, doc: doc, shape: stringShape, choices: choices}
}

// Integer is a whole number, or a string that holds one.
func Integer(name, doc string) Param { return Param{name: name, doc: doc, shape: integerShape} }

// Boolean is true or false, or a string that says so.
func Boolean(name, doc string) Param { return Param{name: name, doc: doc, shape: booleanShape} }

// List is an array of item, whose name is unused. A lone item counts as a list of one.
func List(name, doc string, item Param) Param {
	return Param{name: name, doc: doc, shape: listShape, parts: []Param{item}}
}

// Strings is a [List] of [String].
func Strings(name, doc string) Param { return List(name, doc, String("", "")) }

// Object has the given fields.
func Object(name, doc string, fields ...Param) Param {
	return Param{name: name, doc: doc, shape: objectShape, parts: fields}
}

// StringMap is an object whose values are strings.
func StringMap(name, doc string) Param { return Param{name: name, doc: doc, shape: mapShape} }

// Document is any JSON object, or a string that holds one. Decode it into a [json.RawMessage].
func Document(name, doc string) Param { return Param{name: name, doc: doc, shape: documentShape} }

// Required makes absence an error, and a blank string too. A required list may be empty.
func (p Param) Required() Param { p.required = true; return p }

// Strict marks a value that is never guessed, such as a permission or a budget. A wrong one is an
// error, and so is an unknown argument whose name is close to this one's.
func (p Param) Strict() Param { p.strict = true; return p }

// Default is the value that an absent argument takes. The description will mention it.
func (p Param) Default(value any) Param { p.fallback = value; return p }

// Range bounds an integer, which is clamped unless it is strict; the description will mention
// it. For a string (in UTF-16 units) or a list it bounds the length, and excess is an error.
func (p Param) Range(least, most int64) Param {
	p.least, p.most, p.ranged = least, most, true
	return p
}

// description repeats the default and range, which some clients strip from a schema.
func (p Param) description() string {
	var facts []string
	if p.fallback != nil && p.fallback != false {
		facts = append(facts, fmt.Sprintf("default %v", p.fallback))
	}
	if p.ranged && p.shape == integerShape {
		facts = append(facts, fmt.Sprintf("%d to %d", p.least, p.most))
	}
	if len(facts) == 0 {
		return p.doc
	}
	return strings.TrimSpace(strings.TrimSuffix(p.doc, ".") + " (" + strings.Join(facts, "; ") + ")")
}

// Undescribed returns params without their descriptions, for a tool that refers to another's.
func Undescribed(params []Param) []Param {
	bare := slices.Clone(params)
	for i := range bare {
		bare[i].doc, bare[i].parts = "", Undescribed(bare[i].parts)
	}
	return bare
}
