package answerschema

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// value is a JSON value in a model's reply, or a broken attempt at one.
type value struct {
	text   string
	broken error
	// apart means that no sentence runs through it: it has its line to itself, or follows a colon.
	apart bool
}

// The patterns are compiled on first use, because every command starts this package too.
var (
	// scalarLine is a line with nothing but a scalar, perhaps after a label such as "**Final answer:**".
	scalarLine = lazyRegexp(`^(?:[^"{\[]{0,40}(?i:answer)\W{0,3}:)?[\s*` + "`" + `]*(true|false|null|-?\d[\d.eE+-]*?|".*")[\s*.` + "`" + `]*$`)
	// meantAsJSON tells a broken value from brackets in prose.
	meantAsJSON = lazyRegexp(`^(\{\s*"|\[\s*["{\[])`)
	// incidental values turn up in prose and code: a footnote, an index, a check box, interface{}.
	incidental = lazyRegexp(`^(\[\s*\d*\s*\]|\{\s*\})$`)
	keyName    = lazyRegexp(`"((?:[^"\\]|\\.)*)"\s*:`)
)

func lazyRegexp(source string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(source) })
}

// findValues returns the outermost values of a reply in order, in linear time.
func findValues(reply string) []value {
	if whole := strings.TrimSpace(strings.TrimPrefix(reply, "\ufeff")); json.Valid([]byte(whole)) {
		return []value{{text: whole, apart: true}}
	}
	var found []value
	unclosed := false
	for at := 0; at < len(reply); {
		if at == 0 || reply[at-1] == '\n' {
			line, _, _ := strings.Cut(reply[at:], "\n")
			if scalar := scalarIn(line); scalar != "" {
				found = append(found, value{text: scalar, apart: true})
				at += len(line)
				continue
			}
		}
		if reply[at] != '{' && reply[at] != '[' {
			at++
			continue
		}
		size, err := measure(reply[at:])
		if err != nil && !meantAsJSON().MatchString(reply[at:at+size]) {
			at += size
			continue
		}
		if err != nil && !unclosed {
			// The members of a broken value must not pass for the answer.
			closed := closingBracket(reply[at:])
			size, unclosed = max(size, closed), closed < 0
		}
		found = append(found, value{text: reply[at : at+size], broken: err, apart: isApart(reply[:at], reply[at+size:])})
		at += size
	}
	return slices.DeleteFunc(found, func(v value) bool { return !v.apart && incidental().MatchString(v.text) })
}

func scalarIn(line string) string {
	match := scalarLine().FindStringSubmatch(line)
	// "1." begins an item of a list.
	if match == nil || !json.Valid([]byte(match[1])) || strings.TrimSpace(line) == match[1]+"." {
		return ""
	}
	return match[1]
}

// measure returns the size of the value that text starts with, or of the part before its flaw.
func measure(text string) (int, error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	err := decoder.Decode(new(json.RawMessage))
	if err == nil {
		return int(decoder.InputOffset()), nil
	}
	size := len(text)
	if flaw, ok := errors.AsType[*json.SyntaxError](err); ok {
		size = max(1, int(flaw.Offset)-1)
	}
	return size, fmt.Errorf("its JSON is broken (%w)", err)
}

// closingBracket returns the offset after the bracket that closes the first one, or -1.
func closingBracket(text string) int {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}

func isApart(before, after string) bool {
	const marks = " \t\r*`"
	before, after = strings.TrimRight(before, marks), strings.TrimLeft(after, marks+".")
	opens := before == "" || strings.HasSuffix(before, "\n") || strings.HasSuffix(before, ":") || strings.HasSuffix(before, "：")
	return opens && (after == "" || after[0] == '\n')
}

// attempts remembers the values that did not fit, to tell a wrong correction from a snippet.
type attempts struct {
	keys map[string]bool
	// kinds has the kind of each other value that stood apart.
	kinds map[byte]bool
}

func (a *attempts) add(v value) {
	if a.keys == nil {
		a.keys, a.kinds = map[string]bool{}, map[byte]bool{}
	}
	for _, key := range v.keys() {
		a.keys[key] = true
	}
	if v.apart && v.kind() != '{' {
		a.kinds[v.kind()] = true
	}
}

// replace reports whether one of them looks like another go at v: it has one of its keys, or is of
// its kind and stands apart.
func (a *attempts) replace(v value) bool {
	return a.keys != nil && (a.kinds[v.kind()] || slices.ContainsFunc(v.keys(), func(key string) bool { return a.keys[key] }))
}

// kind is the same for two objects, two lists, two strings or two other scalars.
func (v value) kind() byte {
	if strings.IndexByte(`{["`, v.text[0]) < 0 {
		return 0
	}
	return v.text[0]
}

// keys names the members at any depth, also of a broken value.
func (v value) keys() []string {
	var names []string
	for _, match := range keyName().FindAllStringSubmatch(v.text, -1) {
		names = append(names, match[1])
	}
	return names
}
