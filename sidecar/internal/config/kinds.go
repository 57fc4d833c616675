package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/endpoint"
)

// kind reads one sort of value, decoded from JSON or typed as a string.
type kind struct {
	accepts string
	// words are the values, where there are few.
	words []string
	// set stores the value in its field and returns it as it is best written in the row.
	set func(value any) (any, error)
}

var (
	errWrong = errors.New("wrong value")
	// errClamped means that the nearest value in range was stored.
	errClamped = errors.New("value out of range")
)

var (
	routeForm = regexp.MustCompile(`^(/[\w~.:@!$&'()*+,;=%-]+)+$`)
	tokenForm = regexp.MustCompile(`^[ -~]+$`)

	// GeneratedTokenForm is what a token file must hold. Relay's own proxy accepts no other.
	GeneratedTokenForm = regexp.MustCompile(`^[\w-]{43,256}$`)
	// PrincipalForm is the form of a caller's name on Relay's route.
	PrincipalForm = regexp.MustCompile(`^[A-Za-z0-9][\w.:-]{0,63}$`)
)

const maxTokenLength = 4096

func flag(field *bool) kind {
	return kind{accepts: "true or false", words: []string{"true", "false"}, set: func(value any) (any, error) {
		switch strings.ToLower(strings.TrimSpace(fmt.Sprint(value))) {
		case "true", "yes", "on", "1":
			*field = true
		case "false", "no", "off", "0":
			*field = false
		default:
			return nil, errWrong
		}
		return *field, nil
	}}
}

func whole(least, most int64, store func(int64)) kind {
	accepts := fmt.Sprintf("a whole number from %d to %d", least, most)
	if most == many {
		accepts = fmt.Sprintf("a whole number, at least %d", least)
	}
	return kind{accepts: accepts, set: func(value any) (any, error) {
		written := strings.TrimSpace(fmt.Sprint(value))
		typed, err := strconv.ParseFloat(written, 64)
		// In many countries 10.000 is ten thousand.
		if err != nil || math.IsInf(typed, 0) || typed != math.Trunc(typed) || strings.HasSuffix(written, ".000") {
			return nil, errWrong
		}
		kept := min(max(typed, float64(least)), float64(most))
		store(int64(kept))
		if kept != typed {
			return int64(kept), errClamped
		}
		return int64(kept), nil
	}}
}

func number[N int | int64](field *N, least, most int64) kind {
	return whole(least, most, func(n int64) { *field = N(n) })
}

func millis(field *time.Duration, least, most int64) kind {
	return whole(least, most, func(n int64) { *field = time.Duration(n) * time.Millisecond })
}

// word is a trimmed string, which clean checks and may rewrite.
func word(field *string, accepts string, clean func(string) (string, bool)) kind {
	return kind{accepts: accepts, set: func(value any) (any, error) {
		typed, isString := value.(string)
		cleaned, ok := clean(strings.TrimSpace(typed))
		if !isString || !ok {
			return nil, errWrong
		}
		*field = cleaned
		return cleaned, nil
	}}
}

func text(field *string) kind {
	return word(field, "text", func(s string) (string, bool) { return s, true })
}

func oneOf(field *string, words ...string) kind {
	last := len(words) - 1
	choice := word(field, strings.Join(words[:last], ", ")+" or "+words[last], func(s string) (string, bool) {
		s = strings.ToLower(s)
		return s, slices.Contains(words, s)
	})
	choice.words = words
	return choice
}

func route(field *string) kind {
	return word(field, "a URL path with a leading and no trailing slash, outside /api", func(s string) (string, bool) {
		return s, routeForm.MatchString(s) && !strings.HasPrefix(s+"/", "/api/") &&
			!strings.Contains(s+"/", "/../") && !strings.Contains(s+"/", "/./")
	})
}

func token(field *string) kind {
	return word(field, "a string of printable ASCII characters, not blank", func(s string) (string, bool) {
		return s, len(s) <= maxTokenLength && tokenForm.MatchString(s)
	})
}

func relayToken(field *string) kind {
	return word(field, "43 to 256 letters, digits, - and _", func(s string) (string, bool) {
		return s, GeneratedTokenForm.MatchString(s)
	})
}

func principal(field *string) kind {
	return word(field, "1 to 64 letters, digits and ._:- that start with a letter or digit", func(s string) (string, bool) {
		return s, PrincipalForm.MatchString(s)
	})
}

func webAddress(field *string) kind {
	return word(field, "an http or https address with no query or password", func(s string) (string, bool) {
		address, err := url.Parse(s)
		if err != nil {
			return "", false
		}
		return strings.TrimRight(address.String(), "/"), (address.Scheme == "http" || address.Scheme == "https") &&
			address.Host != "" && address.User == nil && !strings.ContainsAny(s, "?#")
	})
}

// loopbackAddress leaves what it must be to the client that dials it, whose refusal says more.
func loopbackAddress(field *string) kind {
	address := webAddress(field)
	address.accepts = "an http address on loopback, with no query or password"
	return address
}

func absolute(path string) (string, bool) {
	path = endpoint.ExpandTilde(strings.TrimSpace(path))
	return filepath.Clean(path), filepath.IsAbs(path)
}

func filePath(field *string) kind { return word(field, "an absolute path", absolute) }

func pathList(field *[]string) kind {
	return kind{accepts: "absolute paths, as a list or separated as in PATH", set: func(value any) (any, error) {
		entries, isList := value.([]any)
		if typed, ok := value.(string); ok {
			for _, entry := range filepath.SplitList(typed) {
				entries = append(entries, entry)
			}
		} else if !isList {
			return nil, errWrong
		}
		paths := []string{}
		for _, entry := range entries {
			typed, isString := entry.(string)
			if !isList && strings.TrimSpace(typed) == "" {
				continue
			}
			path, ok := absolute(typed)
			if !isString || !ok {
				return nil, errWrong
			}
			paths = append(paths, path)
		}
		*field = paths
		return paths, nil
	}}
}

func model(field **cordis.ModelChoice) kind {
	return kind{accepts: "provider/model, or a mapping of provider, model and reasoningEffort", set: func(value any) (any, error) {
		var choice cordis.ModelChoice
		typed, isString := value.(string)
		if isString && !strings.HasPrefix(strings.TrimSpace(typed), "{") {
			choice.Provider, choice.Model, _ = strings.Cut(typed, "/")
		} else {
			if !isString {
				mapping, _ := json.Marshal(value) // It came from JSON.
				typed = string(mapping)
			}
			decoder := json.NewDecoder(strings.NewReader(typed))
			decoder.DisallowUnknownFields()
			if decoder.Decode(&choice) != nil {
				return nil, errWrong
			}
		}
		choice.Provider, choice.Model = strings.TrimSpace(choice.Provider), strings.TrimSpace(choice.Model)
		choice.ReasoningEffort = strings.TrimSpace(choice.ReasoningEffort)
		if choice.Provider == "" || choice.Model == "" {
			return nil, errWrong
		}
		*field = &choice
		written := map[string]any{"provider": choice.Provider, "model": choice.Model}
		if choice.ReasoningEffort != "" {
			written["reasoningEffort"] = choice.ReasoningEffort
		}
		return written, nil
	}}
}
