package writer

import (
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/internal/statefile"
)

func TestDamagedStateChangesNoLabel(t *testing.T) {
	cases := map[string]struct{ file, data string }{
		"no volumes":          {file: restoredFile, data: `{"fluid.io/f-a":[]}`},
		"null volumes":        {file: restoredFile, data: `{"fluid.io/f-a":null}`},
		"a PV without a name": {file: restoredFile, data: `{"fluid.io/f-a":[""]}`},
		"a half valid file":   {file: restoredFile, data: `{"fluid.io/f-a":["gone"],"fluid.io/f-b":7}`},
		"a truncated file":    {file: witnessedFile, data: `{"a":{"fluid`},
		"only a state":        {file: recordsFile, data: `{"fluid.io/f-a":{"state":"restored"}}`},
		"an unknown state":    {file: recordsFile, data: `{"fluid.io/f-a":{"state":"restorde","volumes":["gone"]}}`},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			runScenario(t, func(t *testing.T, s scenario) {
				s.killSidecar()
				s.disk = fstest.MapFS{c.file: {Data: []byte(`{"format":1,"data":` + c.data + `}`)}}
				s.startSidecar()
				time.Sleep(time.Hour)
				s.requireLabels(keyA, keyB)
				require.Equal(t, 1, s.countEvents("StateDamaged"))
			})
		})
	}
}

// Renaming a field of a record must not change labels.json, which other releases read.
func TestTheStoredFormatOfARecord(t *testing.T) {
	encoded, err := statefile.Encode(records{keyA: {
		State:        stateLost,
		Value:        "true",
		Volumes:      []string{"a"},
		UnreadAtLoss: []string{"b"},
		WasMounted:   true,
		Staged:       map[string]bool{"a": true},
		unanswered:   unanswered{AdditionUntil: time.Date(2030, time.January, 2, 3, 4, 5, 0, time.UTC), RemovalAt: "7"},
	}})
	require.NoError(t, err)
	require.JSONEq(t, `{"format": 1, "data": {"fluid.io/f-a": {
		"state": "lost", "value": "true", "volumes": ["a"], "suspects": ["b"], "mounted": true, "staged": {"a": true},
		"additionUntil": "2030-01-02T03:04:05Z", "removalAt": "7"
	}}}`, string(encoded))
}
