package check

import (
	"testing"
)

func TestJudgeVersion(t *testing.T) {
	for version, want := range map[string]expectation{
		"v1.29.15":        fails("is too old"),
		"v1.30.0":         passes("is supported"),
		"v1.30.0-eks-abc": passes("is supported"),
		"unknown":         fails("could not get what it needs"),
	} {
		t.Run(version, func(t *testing.T) { requireFindings(t, expect(want), []Finding{judgeVersion(version)}) })
	}
}
