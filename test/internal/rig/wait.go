package rig

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// waitTimeout is far longer than anything takes, so that a busy machine fails no test.
const waitTimeout = 3 * time.Minute

// Await waits until condition returns nil. If that never happens, the test fails with the last error, so the error
// should show the value that condition saw. The argument what completes the phrase "waiting for".
func Await(t T, what string, condition func() error) {
	t.Helper()
	deadline := time.Now().Add(waitTimeout)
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

// AwaitThat waits until get returns a value that isWanted accepts. A failure shows the last value.
func AwaitThat[V any](t T, what string, get func() V, isWanted func(V) bool) {
	t.Helper()
	Await(t, what, func() error {
		if got := get(); !isWanted(got) {
			return fmt.Errorf("the last value was: %+v", got)
		}
		return nil
	})
}

// AwaitValue waits until get returns want.
func AwaitValue[V comparable](t T, what string, want V, get func() V) {
	t.Helper()
	AwaitThat(t, fmt.Sprintf("%s to be %v", what, want), get, func(got V) bool { return got == want })
}

// AwaitAtLeast waits until get returns minimum or more.
func AwaitAtLeast[V cmp.Ordered](t T, what string, minimum V, get func() V) {
	t.Helper()
	AwaitThat(t, fmt.Sprintf("%s to be at least %v", what, minimum), get, func(got V) bool { return got >= minimum })
}

// AwaitText waits until get returns a string that contains text.
func AwaitText(t T, what, text string, get func() string) {
	t.Helper()
	AwaitThat(t, fmt.Sprintf("%s to contain %q", what, text), get, func(got string) bool {
		return strings.Contains(got, text)
	})
}

// AwaitError waits until try fails.
func AwaitError(t T, what string, try func() error) {
	t.Helper()
	Await(t, what, func() error {
		if try() == nil {
			return errors.New("the last attempt succeeded")
		}
		return nil
	})
}
