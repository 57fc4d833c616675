package cli

import (
	"strings"
	"testing"
)

func TestATaskThatWouldBeGarbledIsRefused(t *testing.T) {
	for piped, want := range map[string]string{
		"\ufeffcafé\r\n\ufffd\r\n":   "café\n\ufffd",
		"\xff\xfeh\x00\xe9\x00":      "hé",
		"\xfe\xff\x00h\x00\xe9":      "hé",
		"fix\ncaf\xe9\n":             "stdin is not UTF-8 text (line 2)",
		"\xd0\xde\xb8\xb4":           "stdin is not UTF-8 text (line 1)",
		"h\x00i\x00":                 "stdin is not UTF-8 text (line 1)",
		"\xff\xfeh\x00\x3d\xd8h\x00": "stdin is damaged UTF-16",
	} {
		got, err := (&app{stdin: strings.NewReader(piped)}).readTask([]string{"-"})
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), ";")
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", piped, got, want)
		}
	}
	if _, err := new(app).readTask([]string{"caf\xe9"}); err == nil || !strings.Contains(err.Error(), "not UTF-8") {
		t.Errorf("a Latin-1 argument gives %v", err)
	}
}

func TestTheTaskFromWordsAndStdin(t *testing.T) {
	for _, c := range []struct {
		words       []string
		stdin, want string
	}{
		{[]string{"a", "-", "b"}, "unread", "a - b"},
		{nil, "\ufeff one\r\ntwo\r\n", " one\ntwo"},
		{nil, "\xff\xfeh\x00i\x00\r\x00\n\x00", "hi"},
		{[]string{"review", "this", "-"}, "diff\n", "review this\n\ndiff"},
		{[]string{"-", "explain"}, "log\n", "log\n\nexplain"},
		{[]string{"review", "-"}, " \n", "stdin is empty"},
	} {
		got, err := (&app{stdin: strings.NewReader(c.stdin)}).readTask(c.words)
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), ";")
		}
		if got != c.want {
			t.Errorf("%q with %q gave %q, want %q", c.words, c.stdin, got, c.want)
		}
	}
}
