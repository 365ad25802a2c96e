package httpapi

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A patch that parsePatch accepts must contain labels and nothing else.
func FuzzParsePatch(f *testing.F) {
	f.Add([]byte(`{"metadata":{"labels":{"fluid.io/f-a":"true","fluid.io/f-b":null}}}`))
	f.Add([]byte(`{"Metadata":{"labels":{}},"spec":{}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		labels, err := parsePatch(body)
		if err != nil {
			require.Contains(t, []codes.Code{codes.InvalidArgument, codes.PermissionDenied}, status.Code(err))
			return
		}
		var generic map[string]map[string]map[string]*string
		require.NoError(t, json.Unmarshal(body, &generic))
		require.Subset(t, labels, generic["metadata"]["labels"])
		delete(generic["metadata"], "labels")
		require.Empty(t, generic["metadata"])
		delete(generic, "metadata")
		require.Empty(t, generic)
	})
}
