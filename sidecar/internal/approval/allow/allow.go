// Package allow decides whether a command is one that a caller granted in advance.
//
// A grant widens the sandbox for the whole command line, so every program on the line must be named
// by a rule, and the line must be so plain that the shell can do nothing else with it.
package allow

import (
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/fault"
)

const (
	maxRules = 100
	// maxBytes bounds a rule and a command. A longer command is left to a person.
	maxBytes = 8 << 10
)

// assigning are builtins that look harmless or plain, but act on quoted arguments as on code.
var assigning = []string{"printf", "test", "[", "read", "eval"}

// Rules are the leading words of the commands to grant. The zero value grants nothing.
type Rules [][]string

// Parse reads rules such as "npm install". Words are split and quoted as in bash.
func Parse(rules []string) (Rules, error) {
	if len(rules) > maxRules {
		return nil, fault.New(fault.LimitExceeded, "allow has %d rules, over the limit of %d; give fewer, with fewer words", len(rules), maxRules)
	}
	var parsed Rules
	for _, rule := range rules {
		words := ruleWords(strings.TrimSpace(strings.TrimPrefix(rule, "\ufeff")))
		if len(words) == 0 || words[0] == "" {
			return nil, fault.New(fault.Invalid, `allow rule %.100q is not the leading words of one command; write plain words, `+
				`such as "npm install", with no *, operator or variable. Further words always match`, rule)
		}
		if slices.Contains(assigning, words[0]) {
			return nil, fault.New(fault.Invalid, "allow rule %.100q would grant any command, since %s can set variables or run "+
				"its arguments; name the programs themselves", rule, words[0])
		}
		parsed = append(parsed, words)
	}
	return parsed, nil
}

// Grant reports whether the rules cover all of a command for one of the Harness's shell tools.
func (r Rules) Grant(tool, command string) bool {
	var parts [][]string
	switch tool {
	case "bash":
		parts = bashParts(command)
	case "pwsh":
		parts = powerShellParts(command)
	}
	return len(parts) > 0 && !slices.ContainsFunc(parts, func(words []string) bool { return !r.lead(words) })
}

func (r Rules) lead(words []string) bool {
	return slices.ContainsFunc(r, func(rule []string) bool {
		return len(rule) <= len(words) && slices.Equal(rule, words[:len(rule)])
	})
}

// powerShellParts has no parser, so it takes only one command of bare words, made of characters
// that mean nothing to PowerShell, or to the cmd.exe that runs such programs as npm.cmd.
func powerShellParts(command string) [][]string {
	const plain = `abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 _-./\:=+@`
	command = strings.TrimRight(command, "\r\n")
	// A word that starts with @ spreads a variable.
	if len(command) > maxBytes || strings.Trim(command, plain) != "" || strings.Contains(" "+command, " @") {
		return nil
	}
	return [][]string{strings.Fields(command)}
}
