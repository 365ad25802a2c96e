// Package rig runs the real things that nodeward's tests, benchmarks and demo
// need: an API server, the chart, and the nodeward binary.
package rig

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

// T is the part of testing.TB that the rig uses.
type T interface {
	require.TestingT
	Helper()
	Failed() bool
	Cleanup(func())
	Context() context.Context
}

// Main gives a T to code that runs outside a test, and returns its exit code.
// Cleanups run on a failure and on an interrupt too.
func Main(body func(T) int) int {
	// The tests mostly wait. This sets the default, since csi-sanity's Ginkgo refuses the flag itself.
	if parallel := flag.Lookup("test.parallel"); parallel != nil {
		_ = parallel.Value.Set(fmt.Sprint(2 * runtime.GOMAXPROCS(0))) // It is a number.
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	s := &scope{ctx: ctx}
	code := 1
	isolated(func() { code = body(s) })
	for _, cleanup := range slices.Backward(s.cleanups) {
		isolated(cleanup)
	}
	if s.Failed() {
		return 1
	}
	return code
}

// isolated lets FailNow end f and nothing else.
func isolated(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

type scope struct {
	ctx      context.Context
	cleanups []func()
	failed   atomic.Bool
}

func (*scope) Helper()                    {}
func (s *scope) Failed() bool             { return s.failed.Load() }
func (s *scope) Cleanup(f func())         { s.cleanups = append(s.cleanups, f) }
func (s *scope) Context() context.Context { return s.ctx }

func (s *scope) Errorf(format string, args ...any) {
	s.failed.Store(true)
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

func (s *scope) FailNow() {
	s.failed.Store(true)
	runtime.Goexit()
}

// patience is far more than anything takes, so that a busy machine fails no test.
const patience = 3 * time.Minute

// Await waits until condition returns nil, and else fails with its last error.
func Await(t T, what string, condition func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 500*time.Millisecond) {
		err := condition()
		if err == nil {
			return
		}
		if time.Now().After(deadline) || t.Context().Err() != nil {
			require.NoError(t, err, "waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

// Until is Await for a condition that has nothing to explain.
func Until(t T, what string, condition func() bool) {
	t.Helper()
	Await(t, what, func() error {
		if !condition() {
			return fmt.Errorf("still waiting for %s", what)
		}
		return nil
	})
}

// Must unwraps a result: Must(os.ReadFile(path))(t).
func Must[V any](value V, err error) func(T) V {
	return func(t T) V {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

// TempDir returns a directory whose path is short enough to hold a unix socket.
func TempDir(t T) string {
	dir := Must(os.MkdirTemp("", "nodeward"))(t)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	return dir
}
