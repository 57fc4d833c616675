package allow

import (
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"
)

// bashParts returns the words of each simple command on a line, or nil unless that is all there is
// to it: plain commands, joined by &&, ||, ; or pipes.
func bashParts(command string) [][]string {
	var parts [][]string
	var add func(*syntax.Stmt) bool
	add = func(statement *syntax.Stmt) bool {
		// What runs in the background would keep the wider sandbox, unseen, after the call.
		if statement.Background || statement.Negated || slices.ContainsFunc(statement.Redirs, touchesFile) {
			return false
		}
		if joined, ok := statement.Cmd.(*syntax.BinaryCmd); ok {
			return add(joined.X) && add(joined.Y)
		}
		words := plainWords(statement.Cmd)
		parts = append(parts, words)
		return words != nil
	}
	for _, statement := range parse(command) {
		if !add(statement) {
			return nil
		}
	}
	return parts
}

func ruleWords(rule string) []string {
	statements := parse(rule)
	if len(statements) != 1 || len(statements[0].Redirs) > 0 || statements[0].Negated || statements[0].Semicolon.IsValid() {
		return nil
	}
	return plainWords(statements[0].Cmd)
}

// parse returns nil for a mistake, and for text that this parser and bash might split differently.
func parse(text string) []*syntax.Stmt {
	unusual := func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsPrint(r) }
	if len(text) > maxBytes || strings.ContainsFunc(text, unusual) || strings.Contains(text, "\\\n") {
		return nil
	}
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash), syntax.KeepComments(true)).Parse(strings.NewReader(text), "")
	if err != nil {
		return nil
	}
	for node := range syntax.Preorder(file) {
		if _, isComment := node.(*syntax.Comment); isComment {
			return nil
		}
	}
	return file.Stmts
}

// touchesFile is false only for the likes of 2>&1 and >/dev/null.
func touchesFile(redirect *syntax.Redirect) bool {
	if redirect.N != nil && !slices.Contains([]string{"0", "1", "2"}, redirect.N.Value) {
		return true
	}
	switch target := redirect.Word.Lit(); redirect.Op {
	case syntax.DplOut:
		return target != "1" && target != "2"
	case syntax.RdrIn, syntax.RdrOut, syntax.AppOut, syntax.RdrAll:
		return target != "/dev/null"
	default:
		return true
	}
}

// plainWords returns a simple command's words as the program gets them, or nil if the shell would
// assign or expand anything.
func plainWords(command syntax.Command) []string {
	call, ok := command.(*syntax.CallExpr)
	if !ok || len(call.Assigns) > 0 {
		return nil
	}
	var words []string
	for _, word := range call.Args {
		text, ok := literal(word.Parts, false)
		if !ok {
			return nil
		}
		words = append(words, text)
	}
	return words
}

func literal(parts []syntax.WordPart, quoted bool) (string, bool) {
	var text strings.Builder
	for _, part := range parts {
		piece, ok := "", false
		switch part := part.(type) {
		case *syntax.Lit:
			piece, ok = part.Value, !strings.ContainsAny(part.Value, `\$`) && (quoted || !expands(part.Value))
		case *syntax.SglQuoted:
			piece, ok = part.Value, !part.Dollar
		case *syntax.DblQuoted:
			piece, ok = literal(part.Parts, true)
			ok = ok && !part.Dollar
		}
		if !ok {
			return "", false
		}
		text.WriteString(piece)
	}
	return text.String(), true
}

// expands reports whether unquoted text has a glob, braces or a home directory. HEAD~1 has none.
func expands(text string) bool {
	return strings.ContainsAny(text, "*?[{") || strings.HasPrefix(text, "~") || strings.Contains(text, "=~") || strings.Contains(text, ":~")
}
