package answerschema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxDepth = 100
	// maxSchemas bounds the validator's compiler, whose time grows with the square.
	maxSchemas = 5000
	// maxDigits bounds a number's length and its exponent, since exact arithmetic writes it out.
	maxDigits = 400

	// Checking an answer may apply this many subschemas, and more for each byte of it.
	baseSteps    = 300_000
	stepsPerByte = 4
	// patternTime is for all the patterns of one answer together.
	patternTime = 2 * time.Second
	// patternStack lets a pattern repeat a group over some hundred kilobytes.
	patternStack = 2 << 20
)

var errTooSlow = errors.New("it takes too long to check; make it simpler")

// decode reads JSON with exact numbers, if it is within the bounds.
func decode(text string) (any, error) {
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	return value, checkBounds(value, 0)
}

func checkBounds(value any, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("it is nested over %d deep; make it flatter", maxDepth)
	}
	if number, ok := value.(json.Number); ok {
		_, power, _ := strings.Cut(strings.ToLower(string(number)), "e")
		exponent, err := strconv.Atoi(cmp.Or(power, "0"))
		if err != nil || len(number) > maxDigits || exponent > maxDigits || exponent < -maxDigits {
			return fmt.Errorf("it has a number of over %d digits", maxDigits)
		}
	}
	for _, member := range members(value) {
		if err := checkBounds(member, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// countSchemas counts the values that could be subschemas.
func countSchemas(value any) (count int) {
	switch value.(type) {
	case map[string]any, bool:
		count++
	}
	for _, member := range members(value) {
		count += countSchemas(member)
	}
	return count
}

func members(value any) []any {
	if object, ok := value.(map[string]any); ok {
		return slices.Collect(maps.Values(object))
	}
	list, _ := value.([]any)
	return list
}

// checkReferences refuses, before a run is paid for, subschemas that apply to one value for ever or
// too many times.
func checkReferences(parts []*jsonschema.Schema) error {
	// A weight is zero while it is being worked out.
	weights := map[*jsonschema.Schema]int{}
	var weigh func(*jsonschema.Schema) error
	weigh = func(schema *jsonschema.Schema) error {
		if weight, seen := weights[schema]; seen && weight == 0 {
			return fmt.Errorf("a $ref in %q leads back to itself", schema.Location)
		} else if seen {
			return nil
		}
		weights[schema] = 0
		total := 1
		for _, child := range sameValue(schema) {
			if err := weigh(child); err != nil {
				return err
			}
			if total += weights[child]; total > baseSteps {
				return errTooSlow
			}
		}
		weights[schema] = total
		return nil
	}
	for _, part := range parts {
		if err := weigh(part); err != nil {
			return err
		}
	}
	return nil
}

// sameValue returns the subschemas that a schema applies to the value itself, not to its members.
func sameValue(s *jsonschema.Schema) []*jsonschema.Schema {
	children := slices.Concat([]*jsonschema.Schema{s.Ref, s.Not, s.If, s.Then, s.Else}, s.AllOf, s.AnyOf, s.OneOf)
	children = slices.AppendSeq(children, maps.Values(s.DependentSchemas))
	for _, dependency := range s.Dependencies {
		child, _ := dependency.(*jsonschema.Schema)
		children = append(children, child)
	}
	return slices.DeleteFunc(children, func(child *jsonschema.Schema) bool { return child == nil })
}

// budget stops a check whose work grows exponentially, through references or in a pattern. The
// validator has no way to be cancelled, so once it is spent every further step fails at once.
type budget struct {
	mu       sync.Mutex
	steps    int
	matching time.Duration
	// spent makes the validator's verdict void, since "not" turns a failed step into a pass.
	spent error
}

// open starts the budget for an answer of this size, and holds it until done is called.
func (b *budget) open(size int) (done func()) {
	b.mu.Lock()
	b.steps, b.matching, b.spent = baseSteps+stepsPerByte*size, patternTime, nil
	return b.mu.Unlock
}

// meter counts each use of a subschema. It takes the place of "format", which is only a hint to the
// model, because the validator checks that before it goes into any member or reference.
func (b *budget) meter(parts []*jsonschema.Schema) {
	step := &jsonschema.Format{Validate: func(any) error {
		if b.steps--; b.steps < 0 && b.spent == nil {
			b.spent = errTooSlow
		}
		return b.spent
	}}
	for _, part := range parts {
		part.Format = step
	}
}

// compilePattern reads a pattern as ECMA-262 with the u flag, as the standard says. What that
// refuses is read as Python, Rust and Go write it, or else as JavaScript without the flag.
func (b *budget) compilePattern(source string) (jsonschema.Regexp, error) {
	var first error
	for _, dialect := range []regexp2.RegexOptions{regexp2.ECMAScript | regexp2.Unicode, regexp2.RE2, regexp2.ECMAScript} {
		compiled, err := regexp2.Compile(source, dialect, regexp2.OptionMaxBacktrackingStackSize(patternStack))
		if err == nil {
			return &pattern{compiled, b}, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

type pattern struct {
	*regexp2.Regexp
	budget *budget
}

func (p *pattern) MatchString(text string) bool {
	if p.budget.spent != nil {
		return false
	}
	start := time.Now()
	p.MatchTimeout = p.budget.matching
	matched, err := p.Regexp.MatchString(text)
	if p.budget.matching -= time.Since(start); err != nil || p.budget.matching <= 0 {
		p.budget.spent = fmt.Errorf("it takes too long to check against the pattern %.100q", p.String())
	}
	return matched
}
