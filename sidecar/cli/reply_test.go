package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/client/link"
)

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
		{single, []string{"x=1", "or", "2"}, link.Args{"answers": []cordis.Reply{custom("a", "x=1 or 2")}}},
		{single, []string{"a=x"}, link.Args{"answers": []cordis.Reply{custom("a", "x")}}},
		{double, []string{"b=2", "a=1"}, link.Args{"answers": []cordis.Reply{custom("a", "1"), custom("b", "2")}}},
	} {
		got, err := c.request.replyFromWords(c.words)
		if diff := cmp.Diff(c.want, got); diff != "" || err != nil {
			t.Errorf("%q: %v\n%s", c.words, err, diff)
		}
	}
	for _, c := range []struct {
		request request
		words   []string
		reason  string
	}{
		{request{}, []string{"alow"}, "answer allow or deny"},
		{request{}, []string{"allow", "not"}, "answer allow or deny"},
		{single, []string{""}, `question "a" has no answer`},
		{double, []string{"a=1"}, `question "b" has no answer`},
		{double, []string{"a=1", "b=big", "blue"}, `"blue" answers no question`},
	} {
		if _, err := c.request.replyFromWords(c.words); exitCodeOf(err) != exitUsage || !strings.Contains(err.Error(), c.reason) {
			t.Errorf("%q: got %v, want %s", c.words, err, c.reason)
		}
	}
}
