package settings

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseKeepsTheDefaultsOfMissingFields(t *testing.T) {
	want := Default()
	want.Restrictions.MaxLabels = 5
	want.Driver.Labels.Values = []string{"true", "7"}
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

func TestParseSaysWhatIsWrong(t *testing.T) {
	cases := []struct{ file, wantInError string }{
		{file: "restrictions: {maxLables: 5}", wantInError: "maxLables"},
		{file: "", wantInError: "the file is empty"},
		{file: "\ufeff# Nothing.\r\n---\r\n", wantInError: "the file is empty"},
		{file: "driver: {labels: {values: [010]}}", wantInError: "driver.labels.values"},
		{file: "restrictions: {pools: [{nodeSelector: {tier: yes}}]}", wantInError: "put quotes around text"},
		{file: "driver: {name: ''}", wantInError: "driver.name"},
		{file: "driver: {labels: {prefixes: [], keys: []}}", wantInError: "lists no label"},
		{file: "driver: {labels: {prefixes: ['']}}", wantInError: "the policy self-test needs"},
		{file: "driver: {labels: {values: []}}", wantInError: "driver.labels.values"},
		{file: "proof: {interval: 1ms}", wantInError: "proof.interval"},
		{file: "restrictions: {pools: [{nodeSelector: {fluid.io/f-a: b}}]}", wantInError: "choose its pool"},
	}
	for _, c := range cases {
		_, err := Parse([]byte(c.file))
		require.ErrorContains(t, err, c.wantInError)
	}
}
