package main

import (
	"encoding/xml"
	"strings"
	"testing"
	"time"

	"dsh-mcp/e2e/internal/rig"
)

func TestAMissIsShownAsOneHoweverNarrow(t *testing.T) {
	rows := []row{
		ratio("Met", 13*time.Millisecond, "native", 20*time.Millisecond, 1.3),
		ratio("Narrow <miss>", 10502*time.Microsecond, "native", 10*time.Millisecond, 1.05),
		ratio("Fraction", time.Millisecond, "native", 2*time.Second, 1.0/50),
	}
	rig.Contains(t, table(rows),
		"| Met | 13 ms | native 20 ms | 0.65 | 1.3 |",
		"| Narrow <miss> | 10.5 ms | native 10 ms | **1.0502, missed** | 1.05 |",
		"| Fraction | 1 ms | native 2000 ms | 1/2000 | 1/50 |",
	)
	var svg struct {
		Text []string `xml:"text"`
	}
	rig.Must(t, xml.Unmarshal([]byte(chart(rows)), &svg))
	rig.Contains(t, strings.Join(svg.Text, "|"), "|Met|0.65 of 1.3|Narrow <miss>|1.0502 of 1.05, missed|")
}

func TestRowsAreChosenByName(t *testing.T) {
	chosen, err := choose([]string{"Search,", "turn"})
	if err != nil || len(chosen) != 2 || chosen[0].name != "turn" || chosen[1].name != "search" {
		t.Errorf("chose %v, %v", chosen, err)
	}
	if _, err := choose([]string{"serch"}); err == nil || !strings.Contains(err.Error(), " search ") {
		t.Errorf("a wrong name gave %v", err)
	}
}
