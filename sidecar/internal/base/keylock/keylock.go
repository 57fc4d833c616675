// Package keylock has mutexes by name that a caller can give up on.
package keylock

import (
	"context"
	"sync"
)

// Locks is a mutex for each key. Its zero value is ready for use.
type Locks[K comparable] struct {
	mu   sync.Mutex
	held map[K]chan struct{}
}

// Lock waits for a key's lock until ctx ends. A free one is taken even if it has ended.
func (l *Locks[K]) Lock(ctx context.Context, key K) (unlock func(), err error) {
	for {
		l.mu.Lock()
		freed, busy := l.held[key]
		if !busy {
			if l.held == nil {
				l.held = map[K]chan struct{}{}
			}
			freed = make(chan struct{})
			l.held[key] = freed
		}
		l.mu.Unlock()
		if !busy {
			return func() {
				l.mu.Lock()
				defer l.mu.Unlock()
				delete(l.held, key)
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
