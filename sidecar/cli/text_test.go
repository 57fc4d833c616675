package cli

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/client/link"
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

func TestTypedAnswers(t *testing.T) {
	one := question{ID: "q", Options: []cordis.Option{{Label: "Red"}, {Label: "red"}, {Label: "Blue, dark"}, {Label: "1"}}}
	many := one
	many.MultiSelect = true
	for _, c := range []struct {
		question question
		typed    string
		selected []string
		custom   string
	}{
		{one, " blue, DARK ", []string{"Blue, dark"}, ""},
		{one, "red", []string{"red"}, ""},
		{one, "2", []string{"red"}, ""},
		{one, "1", []string{"1"}, ""},
		{one, "5", nil, "5"},
		{one, "2,3", nil, "2,3"},
		{many, "2， 3,2", []string{"red", "Blue, dark"}, ""},
		{many, "Blue, dark", []string{"Blue, dark"}, ""},
		{many, "red, but paler", nil, "red, but paler"},
	} {
		if got := c.question.answerWith(c.typed); !slices.Equal(got.Selected, c.selected) || got.Custom != c.custom {
			t.Errorf("%q gave %+v", c.typed, got)
		}
	}
}

func TestAnswersOnTheCommandLine(t *testing.T) {
	single := request{Questions: []question{{ID: "a"}}}
	double := request{Questions: []question{{ID: "a"}, {ID: "b"}}}
	custom := func(id, text string) cordis.Reply { return cordis.Reply{ID: id, Selected: []string{}, Custom: text} }
	for _, c := range []struct {
		request request
		words   []string
		want    link.Args
	}{
		{request{}, []string{" Allow"}, link.Args{"decision": "allow"}},
		{request{}, []string{"n"}, link.Args{"decision": "deny"}},
		{request{}, []string{"alow"}, nil},
		{request{}, []string{"allow", "not"}, nil},
		{single, []string{"x=1", "or", "2"}, link.Args{"answers": []cordis.Reply{custom("a", "x=1 or 2")}}},
		{single, []string{"a=x"}, link.Args{"answers": []cordis.Reply{custom("a", "x")}}},
		{single, []string{""}, nil},
		{double, []string{"b=2", "a=1"}, link.Args{"answers": []cordis.Reply{custom("a", "1"), custom("b", "2")}}},
		{double, []string{"a=1"}, nil},
		{double, []string{"a=1", "b=big", "blue"}, nil},
	} {
		got, err := c.request.replyFromWords(c.words)
		if diff := cmp.Diff(c.want, got); diff != "" || (c.want == nil) != (exitCodeOf(err) == exitUsage) {
			t.Errorf("%q: %v\n%s", c.words, err, diff)
		}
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
		{[]string{"review", "-"}, " \n", ""},
	} {
		got, err := (&app{stdin: strings.NewReader(c.stdin)}).readTask(c.words)
		if got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%q with %q gave %q, %v", c.words, c.stdin, got, err)
		}
	}
}
