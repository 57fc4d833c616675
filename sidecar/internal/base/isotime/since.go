package isotime

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Since reads a moment as people give it: an age such as 90m, 12h, 7d or 2w, a local date, or an
// ISO 8601 time. It returns milliseconds since the epoch, and 0 for no text.
func Since(text string, now time.Time) (int64, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return 0, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, strings.ToUpper(strings.Replace(text, " ", "T", 1)), now.Location()); err == nil {
			return moment.UnixMilli(), nil
		}
	}
	lower := strings.ToLower(strings.ReplaceAll(text, " ", ""))
	for unit, length := range map[string]time.Duration{"d": 24 * time.Hour, "w": 7 * 24 * time.Hour} {
		if count, err := strconv.ParseFloat(strings.TrimSuffix(lower, unit), 64); err == nil && strings.HasSuffix(lower, unit) && count >= 0 {
			return int64(max(0, float64(now.UnixMilli())-count*float64(length.Milliseconds()))), nil
		}
	}
	// A capital M more likely means months than minutes.
	if age, err := time.ParseDuration(lower); err == nil && age > 0 && (!strings.HasSuffix(text, "M") || strings.Contains(lower, "h")) {
		return now.Add(-age).UnixMilli(), nil
	}
	return 0, fmt.Errorf("%.40q is not an age such as 12h or 7d, a date such as 2025-01-31, or an ISO 8601 time", text)
}
