package edge

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"dsh-mcp/sidecar/internal/auth/access"
)

// maxBuckets bounds the memory that a caller with ever new names can take.
const maxBuckets = 1024

// buckets rations each caller's requests.
type buckets struct {
	mu     sync.Mutex
	byName map[bucketName]*rate.Limiter
}

// bucketName tells a client token's holder from a caller that merely claims the same name.
type bucketName struct {
	id      string
	limited bool
}

func (b *buckets) take(caller access.Caller, perMinute int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	now, name := time.Now(), bucketName{caller.ID, caller.Limits != nil}
	if b.byName[name] == nil && len(b.byName) >= maxBuckets {
		b.forgetFull(now)
		if len(b.byName) >= maxBuckets && !name.limited {
			name = bucketName{} // Newcomers share one bucket.
		}
	}
	if b.byName == nil {
		b.byName = map[bucketName]*rate.Limiter{}
	}
	if b.byName[name] == nil {
		b.byName[name] = rate.NewLimiter(rate.Limit(perMinute)/60, int(perMinute))
	}
	return b.byName[name].AllowN(now, 1)
}

// forgetFull drops the buckets that are as good as new.
func (b *buckets) forgetFull(now time.Time) {
	for name, bucket := range b.byName {
		if bucket.TokensAt(now) >= float64(bucket.Burst()) {
			delete(b.byName, name)
		}
	}
}
