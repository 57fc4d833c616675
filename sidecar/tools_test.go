package sidecar_test

import (
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tidwall/gjson"

	"dsh-mcp/sidecar/internal/relay"
	"dsh-mcp/sidecar/internal/server/dshtools"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

var update = flag.Bool("update", false, "rewrite the generated parts of docs/tools.md and docs/relay-tools.md")

func routes() map[string]*toolkit.Set {
	return map[string]*toolkit.Set{"mcp": dshtools.Offline(), "relay": relay.Offline()}
}

func TestTheToolManualIsCurrent(t *testing.T) {
	for route, path := range map[string]string{"mcp": "../docs/tools.md", "relay": "../docs/relay-tools.md"} {
		page, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		const mark = "<!-- generated -->\n"
		opening, _, _ := strings.Cut(string(page), mark)
		want := opening + mark + strings.TrimSuffix(routes()[route].Markdown(), "\n")
		if *update {
			err = os.WriteFile(path, []byte(want), 0o644)
		} else if want != string(page) {
			t.Errorf("%s is out of date; run go test ./sidecar -update", path)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

// listing returns the reply to tools/list, as a client gets it.
func listing(t *testing.T, set *toolkit.Set) gjson.Result {
	t.Helper()
	return gjson.ParseBytes(set.Answer(t.Context(), []byte(`{"id":1,"method":"tools/list"}`)))
}

func eachTool(t *testing.T, check func(t *testing.T, tool gjson.Result)) {
	for route, set := range routes() {
		for _, tool := range listing(t, set).Get("result.tools").Array() {
			t.Run(route+"/"+tool.Get("name").Str, func(t *testing.T) { check(t, tool) })
		}
	}
}

func TestTheListsAreSmall(t *testing.T) {
	for route, count := range map[string]int{"mcp": 28, "relay": 28} {
		set := routes()[route]
		reply, names := listing(t, set), slices.Compact(slices.Sorted(slices.Values(set.ToolNames())))
		if len(names) != count || reply.Get("result.tools.#").Int() != int64(count) || len(reply.Raw) >= 30_000 {
			t.Errorf("%s lists %d tools in %d bytes, want %d in under 30 KB", route, len(names), len(reply.Raw), count)
		}
		if length := len(set.Instructions); length == 0 || length > 2000 {
			t.Errorf("%s has instructions of %d characters; clients show 2000", route, length)
		}
	}
}

// Cursor allows 60 characters for the server's name and the tool's together.
var toolName = regexp.MustCompile(`^[a-z_]{1,32}$`)

func TestToolsDescribeThemselves(t *testing.T) {
	eachTool(t, func(t *testing.T, tool gjson.Result) {
		if length := len(tool.Get("description").Str); length == 0 || length > 2000 || tool.Get("title").Str == "" ||
			!toolName.MatchString(tool.Get("name").Str) {
			t.Error(tool.Get("{name,title,description}"))
		}
	})
}

func TestTextsNameOnlyToolsThatExist(t *testing.T) {
	set := dshtools.Offline()
	for _, name := range regexp.MustCompile(`dsh_[a-z_]+`).FindAllString(set.Instructions+set.Markdown(), -1) {
		if !slices.Contains(set.ToolNames(), name) {
			t.Errorf("there is no %s", name)
		}
	}
}

var (
	portableKeywords = []string{
		"type", "description", "enum", "default", "minimum", "maximum", "minLength", "items", "properties", "required", "additionalProperties",
	}
	propertyName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)
)

func checkPortable(t *testing.T, path string, schema gjson.Result) {
	t.Helper()
	for keyword := range schema.Map() {
		if !slices.Contains(portableKeywords, keyword) {
			t.Errorf("%s uses %s", path, keyword)
		}
	}
	// Some clients strip these keywords, and leave the model only the description.
	for _, keyword := range []string{"default", "minimum", "maximum"} {
		if value := schema.Get(keyword); value.Exists() && value.Type != gjson.False && !strings.Contains(schema.Get("description").Str, value.String()) {
			t.Errorf("the description of %s omits its %s", path, keyword)
		}
	}
	switch kind := schema.Get("type"); kind.Str {
	case "string", "integer", "boolean":
	case "array":
		checkPortable(t, path+"[]", schema.Get("items"))
	case "object":
		if !schema.Get("properties").IsObject() {
			t.Errorf("%s has no properties", path)
		}
		for name, property := range schema.Get("properties").Map() {
			if !propertyName.MatchString(name) {
				t.Errorf("%s has a property %q", path, name)
			}
			checkPortable(t, path+"."+name, property)
		}
	default:
		t.Errorf("%s has the type %s", path, kind.Raw)
	}
}

func TestSchemasArePortable(t *testing.T) {
	eachTool(t, func(t *testing.T, tool gjson.Result) {
		input := tool.Get("inputSchema")
		checkPortable(t, "inputSchema", input)
		var schema jsonschema.Schema
		err := schema.UnmarshalJSON([]byte(input.Raw))
		if err == nil {
			_, err = schema.Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true})
		}
		if err != nil || schema.Type != "object" {
			t.Errorf("inputSchema is of type %q: %v", schema.Type, err)
		}
		if output := tool.Get("outputSchema"); output.Exists() {
			checkPortable(t, "outputSchema", output)
			if output.Get("required").Exists() || output.Get("additionalProperties").Exists() {
				t.Error("an error would not fit outputSchema, and some clients check that it does")
			}
		}
	})
}

// Clients run a read-only tool unasked, and repeat an idempotent one after a dropped connection.
func TestAnnotationsAreTruthful(t *testing.T) {
	reads := regexp.MustCompile(`^(dsh_)?(list|get|read|search|wait|status|whoami|doctor|setup|reconcile_operation)(_|$)`)
	prompts := regexp.MustCompile(`^(dsh_run_prompt|dsh_continue_session|dsh_run_command|(start|reply|steer)_run|start_review)$`)
	eachTool(t, func(t *testing.T, tool gjson.Result) {
		name, hints := tool.Get("name").Str, tool.Get("annotations")
		readOnly := hints.Get("readOnlyHint").Bool()
		if readOnly != reads.MatchString(name) || !hints.Get("openWorldHint").Exists() || hints.Get("destructiveHint").Exists() == readOnly {
			t.Error(hints)
		}
		if open := hints.Get("openWorldHint").Bool(); (prompts.MatchString(name) && !open) || (readOnly && open) {
			t.Errorf("a tool that sets a model to work is open-world, and one that reads is not: %s", hints)
		}
		if (prompts.MatchString(name) || name == "dsh_fork_session") && hints.Get("idempotentHint").Bool() {
			t.Error("a repeat would act again")
		}
	})
}

func TestStartsTakeAKeyAndPermissionsAreNeverGuessed(t *testing.T) {
	for route, set := range routes() {
		for _, tool := range listing(t, set).Get("result.tools").Array() {
			name, properties := tool.Get("name").Str, tool.Get("inputSchema.properties")
			if (properties.Get("prompt").Exists() || properties.Get("task").Exists()) && !properties.Get("idempotencyKey").Exists() {
				t.Errorf("%s %s takes no idempotencyKey", route, name)
			}
			for argument, slip := range map[string]string{"permissionPreset": "permissionMode", "decision": "decisio"} {
				if !properties.Get(argument).Exists() {
					continue
				}
				reply := set.Answer(t.Context(), []byte(`{"id":1,"method":"tools/call","params":{"name":"`+name+`","arguments":{"`+slip+`":"x"}}}`))
				if !strings.Contains(string(reply), "did you mean "+argument+"? Nothing was done") {
					t.Errorf("%s %s with %s: %s", route, name, slip, reply)
				}
			}
		}
	}
}

func TestOnlyTheToolsThatStartAndFollowAJobLoadAtOnce(t *testing.T) {
	got := listing(t, dshtools.Offline()).Get(`result.tools.#(_meta.anthropic/alwaysLoad==true)#.name`).Raw
	if want := `["dsh_run_prompt","dsh_continue_session","dsh_wait_session"]`; got != want {
		t.Errorf("Claude Code loads %s at once, want %s", got, want)
	}
}
