package settings

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseLaysTheFileOverTheDefaults(t *testing.T) {
	want := Default()
	want.Restrictions.MaxLabels, want.Driver.Labels.Values = 5, []string{"true", "7"}
	for _, text := range []string{
		"restrictions: {maxLabels: 5}\ndriver: {labels: {values: ['true', \"7\"]}}",
		"\ufeff---\r\nrestrictions:\r\n  maxLabels: 5\r\ndriver:\r\n  labels:\r\n    values: ['true', '7']\r\n",
		`{"restrictions": {"maxLabels": 5}, "driver": {"labels": {"values": ["true", "7"]}}}`,
	} {
		got, err := Parse([]byte(text))
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestParseNamesWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"restrictions: {maxLables: 5}":      "maxLables",
		"":                                  "the file is empty",
		"\ufeff# Nothing.\r\n---\r\n":       "the file is empty",
		"driver: {labels: {values: [010]}}": "driver.labels.values",
		"restrictions: {pools: [{nodeSelector: {tier: yes}}]}": "put quotes around text",
		"driver: {name: ''}":                                         "driver.name",
		"driver: {labels: {prefixes: [], keys: []}}":                 "lists no label",
		"driver: {labels: {prefixes: ['']}}":                         "the policy self-test needs",
		"driver: {labels: {values: []}}":                             "driver.labels.values",
		"proof: {interval: 1ms}":                                     "proof.interval",
		"restrictions: {pools: [{nodeSelector: {fluid.io/f-a: b}}]}": "choose its pool",
	} {
		_, err := Parse([]byte(text))
		require.ErrorContains(t, err, want)
	}
}
