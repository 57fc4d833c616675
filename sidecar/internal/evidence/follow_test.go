package evidence

import (
	"testing"
	"time"
)

func TestScansTakeATenthOfTheTimeAndRestWhenNothingHappens(t *testing.T) {
	const cost, length = 70 * time.Millisecond, time.Hour
	scans := func(busy bool) (count int) {
		began := time.Now()
		plan := schedule{began: began, scannedAt: began, rest: firstRest}
		for ; ; count++ {
			if busy {
				plan.note(progress{writes: count}, progress{writes: count + 1})
			}
			if plan.next().Sub(began) > length {
				return count
			}
			plan.scanned(plan.next(), plan.next().Add(cost))
		}
	}
	if spent := cost * time.Duration(scans(true)); spent > length/10 || spent < length/11 {
		t.Errorf("a busy hour has %v of scans", spent)
	}
	if count := scans(false); count < 5 || count > 12 {
		t.Errorf("an idle hour has %d scans", count)
	}
}
