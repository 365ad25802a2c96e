package logs

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseMessagesReadsCurrentAndReleasedWording(t *testing.T) {
	const head = "ValidatingAdmissionPolicy 'r-audit' with binding 'r-audit': nodeward/label-key: " +
		"system:serviceaccount:tools:tuner may not change: label a, label pool (reserved) (2 in all); "
	for release, tail := range map[string]string{
		"0.2.0": "unless a mutating webhook or policy did that, see agents.tuner.allow in the values",
		"current": "this service account is restricted by agents.tuner.allow in nodeward's Helm values. " +
			"If the change is expected, add it to the agent's allow list.",
	} {
		t.Run(release, func(t *testing.T) {
			require.Equal(t, []Message{{
				Rule:     "label-key",
				Username: "system:serviceaccount:tools:tuner",
				Refused:  []string{"label a", "label pool"},
				Reserved: []string{"label pool"},
				Source:   "agents.tuner.allow",
			}}, parseMessages([]byte(head+tail)))

			// A text that ends inside the source must not be read as a shorter source.
			for length := range len(tail) {
				message := parseMessages([]byte(head + tail[:length]))[0]
				require.True(t, message.IsTruncated || message.Source == "agents.tuner.allow", tail[:length])
			}
		})
	}
}
