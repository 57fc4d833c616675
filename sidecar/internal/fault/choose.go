package fault

import (
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/base/textcut"
)

// maxChoicesChars keeps a list of valid choices within an error that clients show whole.
const maxChoicesChars = 4000

// Choices lists valid choices for an error's message.
func Choices(choices []string) string {
	return textcut.Ellipsis(strings.Join(choices, ", "), maxChoicesChars)
}

// Choose returns the choice that name means, forgiving letter case where that is unambiguous.
func Choose(code Code, what, name string, choices []string) (string, error) {
	if slices.Contains(choices, name) {
		return name, nil
	}
	alike := slices.DeleteFunc(slices.Clone(choices), func(choice string) bool { return !strings.EqualFold(choice, name) })
	switch {
	case len(alike) == 1:
		return alike[0], nil
	case len(choices) == 0:
		return "", New(code, "unknown %s %q; there are none to choose from, so leave it out", what, name)
	default:
		return "", New(code, "unknown %s %q; the valid choices are: %s", what, name, Choices(choices))
	}
}
