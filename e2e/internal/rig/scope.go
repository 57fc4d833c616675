package rig

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// T is the part of testing.TB that the rig uses.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// Object is a JSON object.
type Object = map[string]any

// Only a failing test spends these.
const (
	// Patience bounds every wait.
	Patience = 90 * time.Second
	// BuildPatience bounds what may have to build the binary with a cold cache.
	BuildPatience = 10 * time.Minute
)

// Await returns once done is true, and fails the test if Patience runs out first.
func Await(t T, what string, done func() bool) {
	t.Helper()
	AwaitWithin(t, Patience, what, done)
}

// AwaitWithin is Await with another limit.
func AwaitWithin(t T, limit time.Duration, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for pause := 2 * time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

// Must fails the test on an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// SkipIfShort skips a test under -short. Whatever needs the Harness or the binary calls it.
func SkipIfShort(t T) {
	t.Helper()
	if test, ok := t.(testing.TB); ok && testing.Short() {
		test.Skip("-short runs no Harness")
	}
}

// Program runs a program's body as if it were a test, then its cleanups, and returns the exit code.
// Ctrl-C skips to the cleanups.
func Program(body func(T)) int {
	ctx, finish := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	s := &scope{}
	var ended atomic.Bool
	go func() {
		defer finish()
		defer ended.Store(true)
		body(s)
	}()
	<-ctx.Done()
	if !ended.Load() {
		s.Errorf("interrupted")
	}
	return s.close()
}

// Main runs a package's tests, stops the Harnesses that they shared and returns the exit code.
func Main(m interface{ Run() int }) int {
	sharedScope = &scope{}
	return max(m.Run(), sharedScope.close())
}

var sharedScope *scope

// Shared returns a function that gives every test the same Harness, booted on first use. TestMain must call [Main].
func Shared(options Options) func(T) *Harness {
	boot := sync.OnceValue(func() (h *Harness) {
		sharedScope.run(func() { h = Start(sharedScope, options) })
		return h
	})
	return func(t T) *Harness {
		t.Helper()
		SkipIfShort(t)
		if sharedScope == nil {
			t.Fatalf("rig.Shared needs: func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }")
		}
		h := boot()
		if h == nil {
			t.Fatalf("the shared Harness did not start")
		}
		h.logOnFailure(t)
		return h
	}
}

// scope is a T outside any one test.
type scope struct {
	mu       sync.Mutex
	failed   bool
	cleanups []func()
}

func (s *scope) Helper() {}

func (s *scope) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *scope) Errorf(format string, args ...any) {
	s.Logf(format, args...)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed = true
}

func (s *scope) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}

func (s *scope) Failed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failed
}

func (s *scope) Cleanup(cleanup func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, cleanup)
}

// run gives work a goroutine for Fatalf to end.
func (s *scope) run(work func()) {
	var done sync.WaitGroup
	done.Go(work)
	done.Wait()
}

func (s *scope) close() int {
	s.mu.Lock()
	cleanups := s.cleanups
	s.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		s.run(cleanup)
	}
	if s.Failed() {
		return 1
	}
	return 0
}
