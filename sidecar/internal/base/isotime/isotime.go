// Package isotime writes times as the contracts have them: ISO 8601, UTC, with milliseconds.
package isotime

import "time"

// FromMs formats an epoch time in milliseconds.
func FromMs(ms int64) string { return time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.000Z") }

// Now formats the present.
func Now() string { return FromMs(time.Now().UnixMilli()) }
