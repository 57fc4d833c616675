package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"dsh-mcp/sidecar/internal/base/isotime"
)

// exactly wants one argument that is not blank, and names it if it is missing.
func exactly(name string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) == 0 || isBlank(args[0]):
			return fmt.Errorf("%s is missing", name)
		case len(args) > 1:
			return fmt.Errorf("expected one %s, got %d arguments", name, len(args))
		}
		return nil
	}
}

const notBlankAnnotation = "dsh-mcp/not-blank"

// markNotBlank has an empty value of these flags refused. An unset shell variable must not turn into
// the default, or into no limit.
func markNotBlank(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		if err := cmd.Flags().SetAnnotation(name, notBlankAnnotation, nil); err != nil {
			panic(err)
		}
	}
}

// checkNotBlank refuses what [markNotBlank] has ruled out.
func checkNotBlank(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		if _, marked := flag.Annotations[notBlankAnnotation]; marked && slices.ContainsFunc(values, isBlank) {
			err = fmt.Errorf("--%s is empty", flag.Name)
		}
	})
	return err
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

func timeoutFlag(cmd *cobra.Command, timeout *time.Duration) {
	cmd.Flags().Var(&durationValue{target: timeout}, "timeout", "stop waiting after this long, such as 90s or 10m; the run goes on")
}

// durationValue is a flag that takes a duration. A bare number counts only where the flag's name
// gives it a unit.
type durationValue struct {
	target   *time.Duration
	bareUnit string
}

func (d *durationValue) Type() string { return "duration" }

func (d *durationValue) String() string {
	if *d.target == 0 {
		return ""
	}
	return d.target.String()
}

func (d *durationValue) Set(text string) error {
	text = strings.ToLower(strings.TrimSpace(text))
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += d.bareUnit
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 || (duration > 0 && duration < time.Millisecond) {
		return errors.New("give a duration with its unit, such as 500ms, 90s, 10m or 2h")
	}
	*d.target = duration
	return nil
}

// sinceValue is a flag that takes an age or a time. It holds the time, since the sidecar's zone may differ.
type sinceValue string

func (s *sinceValue) Type() string   { return "age" }
func (s *sinceValue) String() string { return string(*s) }

func (s *sinceValue) Set(text string) error {
	if isBlank(text) {
		return errors.New("it is empty")
	}
	ms, err := isotime.Since(text, time.Now())
	*s = sinceValue(isotime.FromMs(ms))
	return err
}
