package isotime

import (
	"strings"
	"testing"
	"time"
)

func TestSince(t *testing.T) {
	now := time.Date(2025, 3, 20, 12, 0, 0, 0, time.FixedZone("east", 8*3600))
	for text, want := range map[string]string{
		"": "1970-01-01T00:00", "90m": "2025-03-20T02:30", " 1 D\r\n": "2025-03-19T04:00", "1.5d": "2025-03-18T16:00", "2w": "2025-03-06T04:00",
		"1e30d": "1970-01-01T00:00", "2025-03-19": "2025-03-18T16:00", "2025-03-19 09:30": "2025-03-19T01:30", "2025-03-19t09:30:00.5z": "2025-03-19T09:30",
	} {
		if ms, err := Since(text, now); err != nil || !strings.HasPrefix(FromMs(ms), want) {
			t.Errorf("%q: got %s and %v, want %s", text, FromMs(ms), err, want)
		}
	}
	for _, text := range []string{"7", "0", "1M", "3 M", "-1d", "-1h", "nand", "d", "yesterday", "2025-13-01"} {
		if _, err := Since(text, now); err == nil || !strings.Contains(err.Error(), "such as 12h or 7d") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
