package toolkit

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"dsh-mcp/sidecar/internal/base/textcut"
)

const (
	maxNotes = 8
	// maxSafeInteger is the largest that every JSON reader keeps exactly.
	maxSafeInteger = 1<<53 - 1
)

// ArgumentError says that a call's arguments do not fit its tool, whose handler did not run.
type ArgumentError struct{ Message string }

func (e *ArgumentError) Error() string { return e.Message }

func refuse(format string, args ...any) error {
	return &ArgumentError{Message: fmt.Sprintf(format, args...)}
}

// normaliser turns arguments as clients send them into what the parameters declare.
type normaliser struct {
	// strict treats every parameter as strict.
	strict bool
	// closed refuses every unknown argument.
	closed bool
	notes  []string
}

func (n *normaliser) note(format string, args ...any) {
	if len(n.notes) < maxNotes {
		n.notes = append(n.notes, fmt.Sprintf(format, args...))
	} else if len(n.notes) == maxNotes {
		n.notes = append(n.notes, "More arguments were ignored.")
	}
}

// fields normalises an object. prefix is its path in the arguments.
func (n *normaliser) fields(prefix string, params []Param, sent map[string]any) (map[string]any, error) {
	if err := n.unknown(prefix, params, sent); err != nil {
		return nil, err
	}
	kept := make(map[string]any, len(params))
	for _, p := range params {
		value, path := sent[p.name], prefix+p.name
		_, isList := value.([]any)
		var err error
		switch {
		case !isEmpty(value), p.required && isList && p.shape == listShape:
			value, err = n.value(path, p, value)
		case p.required:
			err = refuse("%s is required and must not be blank", path)
		default:
			value = nil
		}
		if err != nil {
			return nil, err
		}
		if value == nil {
			value = p.fallback
		}
		if value != nil {
			kept[p.name] = value
		}
	}
	return kept, nil
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case string:
		return strings.TrimSpace(value) == ""
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	default:
		return value == nil
	}
}

// value returns nil, with a note, for a wrong value that may be ignored.
func (n *normaliser) value(path string, p Param, sent any) (any, error) {
	switch {
	case p.choices != nil:
		typed := strings.TrimSpace(scalar(sent))
		if i := slices.IndexFunc(p.choices, func(c string) bool { return strings.EqualFold(c, typed) }); i >= 0 {
			return p.choices[i], nil
		}
		return n.wrong(path, p, sent, "one of "+strings.Join(p.choices, ", "))
	case p.shape == integerShape:
		return n.integer(path, p, sent)
	case p.shape == booleanShape:
		if typed := strings.ToLower(strings.TrimSpace(scalar(sent))); typed == "true" || typed == "false" {
			return typed == "true", nil
		}
		return n.wrong(path, p, sent, "true or false")
	case p.shape == listShape:
		return n.list(path, p, sent)
	case p.shape == stringShape, p.shape == textShape:
		return text(path, p, sent)
	default:
		return n.object(path, p, sent)
	}
}

func (n *normaliser) wrong(path string, p Param, sent any, want string) (any, error) {
	if p.strict || p.required || n.strict {
		return nil, refuse("%s must be %s, not %s", path, want, show(sent))
	}
	n.note("%s must be %s, so %s was ignored.", path, want, show(sent))
	return nil, nil
}

func (n *normaliser) integer(path string, p Param, sent any) (any, error) {
	least, most, want := float64(-maxSafeInteger), float64(maxSafeInteger), "a whole number"
	if p.ranged {
		least, most, want = float64(p.least), float64(p.most), fmt.Sprintf("a whole number from %d to %d", p.least, p.most)
	}
	typed, err := strconv.ParseFloat(strings.TrimSpace(scalar(sent)), 64)
	kept := min(max(math.Trunc(typed), least), most)
	if err != nil || math.IsNaN(typed) || math.IsInf(typed, 0) || (kept != typed && (p.strict || n.strict)) {
		return n.wrong(path, p, sent, want)
	}
	return int64(kept), nil
}

func text(path string, p Param, sent any) (any, error) {
	typed, isString := sent.(string)
	if number, ok := sent.(json.Number); ok {
		typed = number.String()
	} else if !isString {
		return nil, refuse("%s must be a string, not %s", path, show(sent))
	}
	if p.shape == stringShape {
		typed = strings.TrimSpace(typed)
	}
	if p.ranged {
		return typed, checkLength(path, p, textcut.Len(typed), "characters")
	}
	return typed, nil
}

func checkLength(path string, p Param, length int, unit string) error {
	if p.ranged && (int64(length) < p.least || int64(length) > p.most) {
		return refuse("%s must have %d to %d %s, not %d", path, p.least, p.most, unit, length)
	}
	return nil
}

func (n *normaliser) list(path string, p Param, sent any) (any, error) {
	items, isList := unquote(sent, '[').([]any)
	if !isList {
		items = []any{sent}
	}
	item := p.parts[0]
	item.strict = item.strict || p.strict
	kept := make([]any, 0, len(items))
	for i, sent := range items {
		if isEmpty(sent) {
			continue
		}
		value, err := n.value(fmt.Sprintf("%s[%d]", path, i), item, sent)
		if err != nil {
			return nil, err
		}
		if value != nil {
			kept = append(kept, value)
		}
	}
	if len(kept) == 0 && !p.required {
		return nil, nil
	}
	return kept, checkLength(path, p, len(kept), "items")
}

func (n *normaliser) object(path string, p Param, sent any) (any, error) {
	fields, ok := unquote(sent, '{').(map[string]any)
	if !ok {
		return nil, refuse("%s must be a valid JSON object, nested at most %d deep, not %s", path, MaxNesting, show(sent))
	}
	if len(fields) == 0 && !p.required {
		return nil, nil
	}
	switch p.shape {
	case objectShape:
		return n.fields(path+".", p.parts, fields)
	case mapShape:
		for name, value := range fields {
			var err error
			if fields[name], err = text(path+"."+textcut.Ellipsis(name, maxShown), Text("", ""), value); err != nil {
				return nil, err
			}
		}
	default:
	}
	return fields, nil
}

// unquote undoes a habit of models: sending an array or object as a string of JSON.
func unquote(sent any, opening byte) any {
	typed, _ := sent.(string)
	typed = strings.TrimSpace(strings.TrimPrefix(typed, byteOrderMark))
	var value any
	if typed != "" && typed[0] == opening && !tooDeep([]byte(typed)) && decode([]byte(typed), &value) == nil {
		return value
	}
	return sent
}

// scalar returns a string, number or boolean as text, and anything else as "".
func scalar(sent any) string {
	switch sent.(type) {
	case string, json.Number, bool:
		return fmt.Sprint(sent)
	default:
		return ""
	}
}

const maxShown = 60

func quote(text string) string { return strconv.Quote(textcut.Ellipsis(text, maxShown)) }

func show(sent any) string {
	switch sent := sent.(type) {
	case string:
		return quote(sent)
	case []any:
		return "a list"
	case map[string]any:
		return "an object"
	default:
		return textcut.Ellipsis(scalar(sent), maxShown)
	}
}
