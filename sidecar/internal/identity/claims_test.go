package identity

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"sub":"system:serviceaccount:a:b","exp":1,"kubernetes.io":{"node":{"name":"worker"}}}`))
	f.Add([]byte(`{"sub":"system:node:worker","kubernetes.io":{"node":{"name":"worker"}}}`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		token := "header." + base64.RawURLEncoding.EncodeToString(payload) + ".signature"
		claims, err := parse(token, "worker")
		if err != nil {
			require.NotContains(t, err.Error(), token)
			return
		}
		require.Equal(t, "worker", claims.Node)
		require.Regexp(t, "^system:serviceaccount:", claims.Username)
	})
}
