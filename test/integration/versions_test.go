package integration

import (
	"path"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

// versionDependentTests lists the tests whose outcome depends on the version of Kubernetes or Helm.
// `make test-versions` runs only these. The list refers to the functions, so a rename cannot drop a test unnoticed.
func versionDependentTests() []func(*testing.T) {
	return []func(*testing.T){
		TestAlertsAndDashboardOnTheServersOwnSeries,
		TestCheckOfAgents,
		TestEveryResourceOfKubernetesIsClassified,
		TestFluidsWritesPassOnAnyNode,
		TestNoAgentIsUnrestrictedDuringAnUpgrade,
		TestNoGrantComesBeforeItsPolicy,
		TestNotes,
		TestNotesGiveTheNextCommand,
		TestRemovingARestrictionTakesAnExplicitStep,
		TestRulesAndPolicyAgree,
		TestStartupTaintIsRemovedOnceDriverAndSidecarAreReady,
		TestTheAPIServerSurvivesAnotherPolicyChangingUnderLoad,
		TestTheFixesThatCheckPrintsWork,
		TestTheLargestRequestFitsTheCostLimit,
		TestTheSelfTestCoversEveryRuleThatItsTokenCanBreak,
		TestTokenRotation,
	}
}

// runPattern returns the value of go test's flag -run that selects exactly these tests.
func runPattern(tests []func(*testing.T)) string {
	var names []string
	for _, test := range tests {
		// The full name has the form IMPORT/PATH.TestName.
		fullName := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		names = append(names, strings.TrimPrefix(path.Ext(fullName), "."))
	}
	return "^(" + strings.Join(names, "|") + ")$"
}
