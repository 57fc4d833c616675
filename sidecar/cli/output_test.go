package cli

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"dsh-mcp/cordis"
)

// acts lists by hand what a terminal acts on, apart from the rule under test.
func acts(r rune) bool {
	return (r < 0x20 && r != '\n' && r != '\t') || (r >= 0x7f && r <= 0x9f) ||
		(r >= 0x202a && r <= 0x202e) || (r >= 0x2066 && r <= 0x2069) || r == 0x200e || r == 0x200f || r == 0x61c
}

func FuzzNothingShownSteersATerminal(f *testing.F) {
	for _, seed := range []string{"\x1b]52;c;aGk=\a", "\u009b2J", "\x9b2J", "ok\rrm -rf", "a\u202eb\u2066", "\b\x7f\x00", "会话\r\n👩‍💻"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var printed bytes.Buffer
		if err := (&app{stdout: &printed}).printJSON(text); err != nil {
			t.Fatal(err)
		}
		var back string
		if err := json.Unmarshal(printed.Bytes(), &back); err != nil || (utf8.ValidString(text) && back != text) {
			t.Errorf("JSON %s reads back as %q, %v", &printed, back, err)
		}
		asked := question{ID: text, Question: text, Detail: text, Options: []cordis.Option{{Label: text, Description: text}}}
		approval := request{ToolName: text, Reason: text, Command: text}.describe()
		for _, shown := range []string{plainText(text), plainLine(text), printed.String(), approval, asked.describe(), asked.prompt()} {
			if strings.ContainsFunc(shown, acts) || !utf8.ValidString(shown) {
				t.Errorf("%q is shown as %q", text, shown)
			}
		}
		for _, line := range strings.Split(approval, "\n")[1:] {
			if !strings.HasPrefix(line, "  ") {
				t.Errorf("%q could pass for a line of ours", line)
			}
		}
	})
}

func TestOrdinaryTextIsShownAsItIs(t *testing.T) {
	const text = "会话\n\t👩‍💻 ❤️ a\\b"
	if got := plainText(strings.ReplaceAll(text, "\n", "\r\n")); got != text {
		t.Errorf("got %q", got)
	}
}

func TestACommandToApproveHidesNothing(t *testing.T) {
	got := request{ToolName: "bash", Command: "ls\u200b\u00a0#\u202e\r\nrm 会话\U000e0041\u3164"}.describe()
	want := "Approval needed for bash\n" + `  $ ls\u200b\u00a0#\u202e\u000d` + "\n" + `  > rm 会话\U000e0041\u3164`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
