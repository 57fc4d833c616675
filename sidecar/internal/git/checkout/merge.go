package checkout

import (
	"context"
	"maps"
	"slices"

	"dsh-mcp/sidecar/internal/git/gittype"
)

// Conflict is a file that could not be merged.
type Conflict struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
	// Marked means that the plan has the file with conflict markers. Otherwise it leaves it alone.
	Marked bool `json:"marked,omitempty"`
}

// Plan is what a merge would do to the checkout.
type Plan struct {
	// Files lead from the files as they are to the result, in the order of their paths.
	Files []gittype.Change
	// Steps say the same for each step that was merged. Their [Inverse] takes one back exactly.
	Steps     [][]gittype.Change
	Conflicts []Conflict
}

// Rules adapt a merge.
type Rules struct {
	// Label names the incoming side in conflict markers.
	Label string
	// Refuse, if set, says why a change must not be made, or returns "".
	Refuse func(gittype.Change) string
}

// Inverse returns the changes that take back the given ones.
func Inverse(changes []gittype.Change) []gittype.Change {
	inverse := slices.Clone(changes)
	for i := range inverse {
		inverse[i].Before, inverse[i].After = inverse[i].After, inverse[i].Before
	}
	return inverse
}

// Merge works out what steps, one after the other, make of the checkout. It writes nothing there.
func (c *Checkout) Merge(ctx context.Context, steps [][]gittype.Change, rules Rules) (Plan, error) {
	m := &merge{Checkout: c, rules: rules}
	if err := m.load(ctx, steps); err != nil {
		return Plan{}, err
	}
	if err := m.run(ctx, steps); err != nil {
		return Plan{}, err
	}
	// A later step may take back what an earlier one clashed with.
	if squashed, joined := squash(steps, m.conflicts); joined {
		if err := m.run(ctx, squashed); err != nil {
			return Plan{}, err
		}
	}
	m.checkRoom()
	return m.plan(), nil
}

type merge struct {
	*Checkout
	rules Rules
	// start has the files as they are, and barred the reasons not to touch some.
	start  map[string]gittype.Version
	barred map[string]string

	// result has the files after the steps so far, and made what each step did.
	result    map[string]gittype.Version
	made      [][]gittype.Change
	conflicts map[string]Conflict
}

func (m *merge) run(ctx context.Context, steps [][]gittype.Change) error {
	m.result, m.made, m.conflicts = maps.Clone(m.start), make([][]gittype.Change, len(steps)), map[string]Conflict{}
	for i, step := range steps {
		step, err := m.followRenames(ctx, step)
		if err != nil {
			return err
		}
		for _, change := range step {
			ours := m.result[change.Path]
			merged, err := m.mergeFile(ctx, change, ours)
			if err != nil {
				return err
			}
			if !merged.Same(ours) {
				m.result[change.Path] = merged
				m.made[i] = append(m.made[i], gittype.Change{Path: change.Path, Before: ours, After: merged})
			}
		}
	}
	return nil
}

func (m *merge) refuse(name, reason string) { m.conflicts[name] = Conflict{Path: name, Reason: reason} }

// leftAlone reports whether a conflict keeps the plan from writing the file.
func (m *merge) leftAlone(name string) bool {
	conflict, found := m.conflicts[name]
	return found && !conflict.Marked
}

func (m *merge) plan() Plan {
	plan := Plan{Steps: m.made}
	for i, step := range m.made {
		plan.Steps[i] = slices.DeleteFunc(step, func(change gittype.Change) bool { return m.leftAlone(change.Path) })
	}
	for _, name := range slices.Sorted(maps.Keys(m.start)) {
		if conflict, found := m.conflicts[name]; found {
			plan.Conflicts = append(plan.Conflicts, conflict)
		}
		if !m.leftAlone(name) && !m.result[name].Same(m.start[name]) {
			plan.Files = append(plan.Files, gittype.Change{Path: name, Before: m.start[name], After: m.result[name]})
		}
	}
	return plan
}

// squash joins, for each conflicting path, the changes that continue one another.
func squash(steps [][]gittype.Change, conflicts map[string]Conflict) (squashed [][]gittype.Change, joined bool) {
	latest := map[string]*gittype.Change{}
	for _, step := range steps {
		step = slices.Clone(step)
		for i := range step {
			change := &step[i]
			if _, found := conflicts[change.Path]; !found {
				continue
			}
			if earlier := latest[change.Path]; earlier != nil && earlier.After.Same(change.Before) {
				change.Before, earlier.After, joined = earlier.Before, earlier.Before, true
			}
			latest[change.Path] = change
		}
		squashed = append(squashed, step)
	}
	return squashed, joined
}
