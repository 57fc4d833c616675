package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"dsh-mcp/cordis/patch"
	"dsh-mcp/sidecar/internal/client/profile"
	"dsh-mcp/sidecar/internal/endpoint"
)

func (a *app) profile() (profile.Profile, error) {
	return profile.Find(endpoint.Home(a.homeFlag), strings.TrimSpace(a.profileFlag))
}

func (a *app) settings() (profile.Profile, profile.Settings, error) {
	chosen, err := a.profile()
	if err != nil {
		return chosen, profile.Settings{}, err
	}
	settings, err := chosen.Read()
	return chosen, settings, err
}

func (a *app) configCommand() *cobra.Command {
	return parentCommand("config", "Read and change the settings in the profile's "+patch.FileName,
		a.configGetCommand(), a.configSetCommand(), a.configUnsetCommand())
}

func completeKey(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return profile.Names(), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) configGetCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "get [KEY]",
		Short: "Print one setting, or all that are set",
		Long: "Print one setting, or its default if it is not set. Without a key, print all that are set,\n" +
			"with tokens hidden. A !!js expression is shown, not evaluated.",
		Example:           "  dsh-mcp config get\n  dsh-mcp config get relay.route",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeKey,
		RunE: func(_ *cobra.Command, args []string) error {
			_, settings, err := a.settings()
			if err != nil {
				return err
			}
			if len(args) == 1 {
				return a.printSetting(settings, args[0])
			}
			if a.json {
				return a.printJSON(map[string]any{"file": settings.File.Path, "config": withTags(settings.All())})
			}
			lines := settingLines("", settings.All())
			if len(lines) == 0 {
				a.notef("Nothing is set in %s.", plainText(settings.File.Path))
			}
			for _, line := range lines {
				a.printf("%s", plainText(line))
			}
			return nil
		},
	}
}

func (a *app) printSetting(settings profile.Settings, name string) error {
	key, err := profile.Key(name)
	if err != nil {
		return usageErrorf("%v", err)
	}
	value, set := settings.Get(key.Name)
	if !set && key.Default != "" {
		if value, err = settings.Default(key); err != nil {
			return err
		}
	}
	if a.json {
		return a.printJSON(map[string]any{"key": key.Name, "value": withTags(value), "set": set, "file": settings.File.Path})
	}
	if value != nil {
		a.printf("%s", plainText(settingText(value)))
	}
	switch {
	case set:
	case key.Env != "":
		a.notef("%s is not set, so $%s in the Harness's environment or the default holds.", key.Name, key.Env)
	default:
		a.notef("%s is not set. %s", key.Name, cmp.Or(key.Doc, "The default holds."))
	}
	return nil
}

// withTags spells !!js values as the file does.
func withTags(value any) any {
	switch v := value.(type) {
	case patch.Expression:
		return "!!js " + string(v)
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = withTags(item)
		}
		return list
	case map[string]any:
		mapping := maps.Clone(v)
		for key, item := range v {
			mapping[key] = withTags(item)
		}
		return mapping
	default:
		return value
	}
}

func settingText(value any) string {
	value = withTags(value)
	if text, isText := value.(string); isText {
		return text
	}
	encoded, _ := json.Marshal(value) // A patch file holds only what JSON can.
	return string(encoded)
}

func settingLines(name string, value any) []string {
	mapping, isMapping := value.(map[string]any)
	if !isMapping {
		return []string{cmp.Or(name, "config") + " = " + strings.ReplaceAll(settingText(value), "\n", `\n`)}
	}
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(mapping)) {
		lines = append(lines, settingLines(strings.TrimPrefix(name+"."+key, "."), mapping[key])...)
	}
	return lines
}

func (a *app) configSetCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "set KEY VALUE",
		Short: "Change a setting; a running Harness picks it up",
		Long: "Change a setting, and wait until a running Harness has loaded it. All else in the file stays.\n" +
			"The value - is read from stdin, which keeps a token out of the shell's history.",
		Example: "  dsh-mcp config set answerUserRequests true\n  dsh-mcp config set relay false\n" +
			"  dsh-mcp config set instructions - < usage.txt",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return fmt.Errorf("expected KEY and VALUE as two arguments, got %d; quote a value that has spaces", len(args))
			}
			return nil
		},
		ValidArgsFunction: completeKey,
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := profile.Key(args[0])
			if err != nil {
				return usageErrorf("%v", err)
			}
			typed := args[1]
			if typed == "-" {
				if typed, err = readText(a.stdin, "stdin"); err != nil {
					return err
				}
			}
			value, err := profile.Value(key, typed)
			if err != nil {
				return usageErrorf("%v", err)
			}
			done := "Set " + key.Name
			if !key.Secret {
				done += " to " + settingText(value)
			}
			return a.updateSettings(cmd.Context(), key.Name, done, func(s profile.Settings) (profile.Settings, error) {
				return s.Set(key.Name, value)
			})
		},
	}
}

func (a *app) configUnsetCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "unset KEY",
		Short:             "Return a setting to its default",
		Example:           "  dsh-mcp config unset turnTimeoutMs",
		Args:              exactly("KEY"),
		ValidArgsFunction: completeKey,
		RunE: func(cmd *cobra.Command, args []string) error {
			typed := strings.TrimSpace(args[0])
			key, unknown := profile.Key(typed)
			name := cmp.Or(key.Name, typed)
			return a.updateSettings(cmd.Context(), name, "Unset "+name, func(s profile.Settings) (profile.Settings, error) {
				// A misspelt key that is in the file must be removable as it is written.
				if _, written := s.Get(typed); written {
					return s.Unset(typed)
				} else if unknown != nil {
					return s, usageErrorf("%v", unknown)
				}
				return s.Unset(name)
			})
		},
	}
}

var reloadNotes = map[profile.Reload]string{
	profile.Reloaded:   "The running Harness has picked it up.",
	profile.NotRunning: "No running Harness has the bundle loaded, so it holds from the next start.",
	profile.NotSeen:    "It is not in effect: the running Harness has not loaded it. Restart the Harness, or run `dsh-mcp doctor`.",
}

func (a *app) updateSettings(ctx context.Context, key, done string, change func(profile.Settings) (profile.Settings, error)) error {
	chosen, err := a.profile()
	if err != nil {
		return err
	}
	outcome, err := chosen.Update(ctx, key, change)
	if err != nil {
		return err
	}
	if !chosen.Installed {
		a.notef("The profile %s does not have the bundle yet, so nothing reads this.", plainText(chosen.Name))
	}
	if missing := outcome.Settings.Incomplete(); missing != "" {
		a.notef("defaultModel has no effect until %s is set too.", missing)
	}
	for _, problem := range outcome.Problems {
		a.notef("The running Harness says: %s.", plainLine(problem))
	}
	switch path := outcome.Settings.File.Path; {
	case a.json:
		return a.printJSON(map[string]any{"key": key, "file": path, "changed": outcome.Changed, "harness": outcome.Reload})
	case outcome.Reload == profile.Unchanged:
		a.printf("Nothing to change in %s.", plainText(path))
	case !outcome.Changed:
		a.printf("%s had that already.\n%s", plainText(path), reloadNotes[outcome.Reload])
	default:
		a.printf("%s in %s.\n%s", plainText(done), plainText(path), reloadNotes[outcome.Reload])
	}
	return nil
}
