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
	// The tests mostly wait, so more of them can run at once than there are cores. This code changes the flag's
	// default, because Ginkgo, which csi-sanity uses, refuses to run if -parallel is on the command line.
	if parallel := flag.Lookup("test.parallel"); parallel != nil {
		_ = parallel.Value.Set(fmt.Sprint(2 * runtime.GOMAXPROCS(0))) // Set cannot fail for a number.
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	s := &scope{ctx: ctx}
	code := 1
	runIsolated(func() { code = body(s) })
	for _, cleanup := range slices.Backward(s.cleanups) {
		runIsolated(cleanup)
	}
	if s.Failed() {
		return 1
	}
	return code
}

// runIsolated runs f in a goroutine of its own, so that a call of FailNow ends only f.
func runIsolated(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

// scope is the T that Main provides.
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

// Must unwraps a result: Must(os.ReadFile(path))(t).
func Must[V any](value V, err error) func(T) V {
	return func(t T) V {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

// TempDir returns a directory whose path is short enough for a unix socket inside it.
func TempDir(t T) string {
	dir := Must(os.MkdirTemp("", "nodeward"))(t)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	return dir
}
