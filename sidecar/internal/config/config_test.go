package config

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"dsh-mcp/cordis"
)

func TestDefaults(t *testing.T) {
	for _, key := range append(Keys(), StandaloneKeys()...) {
		if _, err := key.kind.set(key.Default); key.Default != "" && err != nil {
			t.Errorf("%s%s refuses its own default", key.Name, key.Env)
		}
	}
	for _, row := range []string{"", "null", "{}", `{"defaultCwd":null,"url":" ","relay":{}}`} {
		c, problems := Parse(json.RawMessage(row), nil)
		if len(problems) > 0 || c.Path != "/mcp" || c.TurnTimeout != 30*time.Minute || c.TurnTimeoutSet ||
			c.JobGrace != time.Minute || c.DefaultMaxTurn != 0 || c.MaxBodyBytes != 8388608 || c.RestrictToOwner || !c.Relay.Enabled || c.Relay.MaxBodyBytes < 100*mib*4/3 {
			t.Errorf("row %q gives %+v, %v", row, c, problems)
		}
	}
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	env := map[string]string{"DSH_RELAY_RUN_STALL_MS": " 2000", "DSH_RELAY_MAX_IMAGES": "9"}
	clean, _ := Parse([]byte(`{"maxConcurrentTurns":3,"restrictToOwner":true,"token":"abc","turnTimeoutMs":86400000,
		"defaultModel":{"provider":"p","model":"m/x"},"relay":{"maxImages":2,"allowedWorkspaceRoots":["/a","/b"]}}`), env)
	typed, problems := Parse([]byte(`{"maxConcurrentTurns":" 3","restrictToOwner":" True ","token":"abc\r\n","turnTimeoutMs":"86400000",
		"defaultModel":" p/m/x","relay":{"maxImages":"2","allowedWorkspaceRoots":"/a/: /b:"}}`), env)
	if len(problems) > 0 || !reflect.DeepEqual(clean, typed) {
		t.Errorf("typed %+v, %v\nclean %+v", typed, problems, clean)
	}
	if !clean.TurnTimeoutSet || clean.TurnTimeout != 24*time.Hour || clean.StallAfter != 2*time.Second || clean.MaxImages != 2 ||
		*clean.DefaultModel != (cordis.ModelChoice{Provider: "p", Model: "m/x"}) {
		t.Errorf("clean %+v", clean)
	}
}

func TestGuardsThatFollowOtherKeys(t *testing.T) {
	type guards struct{ restricted, approvals, questions bool }
	for row, want := range map[string]guards{
		`{"preset":"delegate"}`:                                 {},
		`{"preset":" Strict"}`:                                  {restricted: true},
		`{"preset":"observer","restrictToOwner":null}`:          {restricted: true},
		`{"preset":"strict","restrictToOwner":false}`:           {},
		`{"preset":"strict","answerUserRequests":true}`:         {true, true, true},
		`{"answerUserRequests":true,"answerApprovals":false}`:   {questions: true},
		`{"answerUserRequests":true,"answerQuestions":"False"}`: {approvals: true},
		`{"answerApprovals":true}`:                              {approvals: true},
	} {
		c, _ := Parse([]byte(row), nil)
		if got := (guards{c.RestrictToOwner, c.AnswerApprovals, c.AnswerQuestions}); got != want || c.Closed != "" {
			t.Errorf("%s gives %+v, want %+v; closed: %q", row, got, want, c.Closed)
		}
	}
	c, _ := ParseStandalone(func(name string) string { return map[string]string{"DSH_RELAY_ANSWER_USER_REQUESTS": "1"}[name] })
	if !c.AnswerApprovals || !c.AnswerQuestions {
		t.Errorf("standalone mode with answering on gives %+v", c)
	}
}

func TestWhatAProblemCloses(t *testing.T) {
	for _, c := range []struct {
		row, says   string
		main, relay bool
	}{
		{`{"maxConcurrentTurns":"lots"}`, "using 8", false, false},
		{`{"requestAnswerTimeoutMs":5}`, "using 1000", false, false},
		{`{"defaultCwd":"here"}`, "absolute", false, false},
		{`{"defaultcwd":"/a"}`, "did you mean defaultCwd", false, false},
		{`{"maxImages":1}`, "did you mean relay.maxImages", false, false},
		{`{"busyMode":"steer"}`, "ignored", false, false},
		{`{"token":null}`, "generated", false, false},
		{`{"token":"undefined"}`, "generated", false, false},
		{`{"url":"http://localhost/?token=SECRET"}`, "url must", false, false},
		{`{"token":12345}`, "token must", true, false},
		{`{"token":" "}`, "token must", true, false},
		{`{"token":"SECRET\nmore"}`, "token must", true, false},
		{`{"token:SECRET":null}`, "looks like token", true, false},
		{`{"path":"/mcp/"}`, "trailing", true, false},
		{`{"path":"/api/mcp"}`, "outside /api", true, false},
		{`{"allowConnectionAuth":"nope"}`, "true or false", true, false},
		{`{"preset":"strikt"}`, "delegate, strict or observer", true, true},
		{`{"answerApproval":false}`, "looks like answerApprovals", true, true},
		{`{"defaultMaxTokens":"1m"}`, "whole number", true, true},
		{`{"restrictToOwner":[true]}`, "true or false", true, true},
		{`{"restrict_to_owners":true}`, "looks like restrictToOwner", true, true},
		{`{"relay":{"restrictToOwner":true}}`, "looks like restrictToOwner", true, true},
		{`"token:SECRET"`, "mapping", true, true},
		{`{"relay":{"token":"SECRET"}}`, "relay.token must", false, true},
		{`{"relay":{"allowedWorkspaceRoots":["/a","b"]}}`, "absolute", false, true},
		{`{"relay":{"allowedWorkspaceRoots":[""]}}`, "absolute", false, true},
	} {
		config, problems := Parse([]byte(c.row), nil)
		if len(problems) != 1 || !strings.Contains(problems[0].Message, c.says) || problems[0].Fatal != (c.main || c.relay) ||
			(config.Closed != "") != c.main || (config.Relay.Closed != "") != c.relay || config.Token != "" ||
			strings.Contains(fmt.Sprint(problems), "SECRET") {
			t.Errorf("%s: closed %q and %q by %+v", c.row, config.Closed, config.Relay.Closed, problems)
		}
	}
}

func TestValue(t *testing.T) {
	for _, c := range []struct{ key, typed, want string }{
		{"maxconcurrentturns", " 4", "int64 4"},
		{"relay", "Off", "bool false"},
		{"token", "0123", "string 0123"},
		{"defaultModel", "p/m", "map[string]interface {} map[model:m provider:p]"},
		{"restrictToOwner", "ture", "did you mean true?"},
		{"restrictToOwnr", "true", "did you mean restrictToOwner?"},
		{"maxConcurrentTurns", "0", "at least 1"},
		{"defaultMaxTokens", "3000000000", "the nearest that it takes is 2147483647"},
	} {
		value, err := Value(c.key, c.typed)
		if got := fmt.Sprintf("%T %v %v", value, value, err); !strings.Contains(got, c.want) {
			t.Errorf("Value(%q, %q) = %s, want %s", c.key, c.typed, got, c.want)
		}
	}
}

func TestBaseURLHasTheBoundPort(t *testing.T) {
	for web, want := range map[string]string{
		"": "http://127.0.0.1:7", "http://localhost:7/": "http://localhost:7", "http://127.0.0.1:8": "http://127.0.0.1:7",
	} {
		c, _ := Parse(nil, map[string]string{"DSH_WEB_URL": web})
		if got := c.BaseURL(ListenerURL("", "0.0.0.0", 7), 7); got != want {
			t.Errorf("with DSH_WEB_URL=%q: %s, want %s", web, got, want)
		}
	}
}

func TestListenerURLIsTheOriginThatTheHarnessStates(t *testing.T) {
	for origin, want := range map[string]string{
		"https://127.0.0.1:7": "https://127.0.0.1:7", "http://192.0.2.1:7": "http://192.0.2.1:7", "http://0.0.0.0:7": "http://127.0.0.1:7",
	} {
		if got := ListenerURL(origin, "0.0.0.0", 7); got != want {
			t.Errorf("for %s: %s, want %s", origin, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"path":"/a","token":"t","maxConcurrentTurns":1e99,"relay":{"enabled":"no","maxImages":[]},"":1}`, "/a:b")
	f.Fuzz(func(t *testing.T, row, variable string) {
		c, problems := Parse([]byte(row), map[string]string{"DSH_RELAY_ALLOWED_WORKSPACE_ROOTS": variable})
		fatal := false
		for _, problem := range problems {
			fatal = fatal || problem.Fatal
		}
		if fatal != (c.Closed+c.Relay.Closed != "") || c.MaxConcurrentTurns < 1 || !routeForm.MatchString(c.Path) {
			t.Errorf("%+v, %v", c, problems)
		}
	})
}
