package answerschema

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"dsh-mcp/sidecar/internal/base/textcut"
)

const (
	maxReasons     = 10
	maxReasonChars = 300
)

// explain words an error of the validator in one bounded line.
func explain(err error) string {
	if load, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		err = fmt.Errorf("other schemas are never fetched; put %q under $defs", load.URL)
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		err = invalid.Err
	}
	if misfit, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		left := maxReasons
		return reasons(misfit, &left)
	}
	return textcut.Ellipsis(strings.ReplaceAll(err.Error(), address, ""), maxReasonChars)
}

// reasons gives the innermost causes of a misfit, until left of them are used up.
func reasons(misfit *jsonschema.ValidationError, left *int) string {
	switch wrong := misfit.ErrorKind.(type) {
	case *kind.Pattern:
		wrong.Got = textcut.Ellipsis(wrong.Got, maxReasonChars/3)
	case *kind.Contains, *kind.MinContains:
		// Their causes are the other items, in which nothing is wrong.
		misfit.Causes = nil
	}
	if len(misfit.Causes) == 0 {
		*left--
		return textcut.Ellipsis(strings.TrimPrefix(misfit.Error(), "at '': "), maxReasonChars)
	}
	var causes []string
	for _, cause := range misfit.Causes {
		if *left > 0 {
			causes = append(causes, reasons(cause, left))
		}
	}
	slices.Sort(causes)
	causes = slices.Compact(causes)
	switch misfit.ErrorKind.(type) {
	case *kind.AnyOf, *kind.OneOf:
		return strings.Join(causes, ", or else ")
	default:
		return strings.Join(causes, "; ")
	}
}
