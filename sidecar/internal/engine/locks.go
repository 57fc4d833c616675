package engine

import (
	"context"
	"sync"
)

// keyedLocks are mutexes by name that a caller can give up on.
type keyedLocks struct {
	mu   sync.Mutex
	held map[lockName]chan struct{}
}

type lockName struct{ kind, scope, name string }

// lock waits for the named lock until ctx ends. A free one is taken even if it has ended.
func (k *keyedLocks) lock(ctx context.Context, name lockName) (unlock func(), err error) {
	for {
		k.mu.Lock()
		freed, busy := k.held[name]
		if !busy {
			if k.held == nil {
				k.held = map[lockName]chan struct{}{}
			}
			freed = make(chan struct{})
			k.held[name] = freed
		}
		k.mu.Unlock()
		if !busy {
			return func() {
				k.mu.Lock()
				defer k.mu.Unlock()
				delete(k.held, name)
				close(freed)
			}, nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// lockSession orders what changes a session's settings or depends on them.
func (e *Engine) lockSession(ctx context.Context, sessionID string) (unlock func(), err error) {
	return e.locks.lock(ctx, lockName{kind: "session", name: sessionID})
}
