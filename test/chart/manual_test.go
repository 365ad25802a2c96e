package chart

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestTheChartAcceptsEveryExampleInTheManual(t *testing.T) {
	t.Parallel()
	for _, block := range rig.ManualBlocks(t) {
		if isValuesExample(block) {
			path := filepath.Join(t.TempDir(), "values.yaml")
			rig.Replace(t, path, []byte(block.Text))
			_, err := template(t, "", rig.Chart(t), "--values", path)
			assert.NoError(t, err, "%s in %s", block.Mark, block.Page)
		}
	}
	require.YAMLEq(t, string(rig.Must(os.ReadFile(rig.Root(t, "manifests/fluid-values.yaml")))(t)),
		rig.ManualStep(t, "fluid manifest"))
}

func isValuesExample(block rig.Block) bool {
	return block.Language == "yaml" && strings.HasSuffix(block.Mark, " values")
}

// A block that no test uses would go stale, so it must say that it is not run.
func TestEveryBlockOfTheManualIsTested(t *testing.T) {
	t.Parallel()
	var tests strings.Builder
	require.NoError(t, filepath.WalkDir(rig.Root(t, "test"), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, "_test.go") {
			tests.Write(rig.Must(os.ReadFile(path))(t))
		}
		return err
	}))
	for _, block := range rig.ManualBlocks(t) {
		isExempt := block.Language == "mermaid" || block.Mark == "not run" && block.Language != "text"
		if isExempt || isValuesExample(block) {
			continue
		}
		// The tests that run a step also compare its output.
		step := strings.TrimSuffix(block.Mark, " output")
		isUsed := strings.Contains(tests.String(), `"`+step+`"`) || strings.Contains(tests.String(), `"`+block.Mark+`"`)
		assert.True(t, block.Mark != "" && isUsed, "no test uses this block of %s:\n%s", block.Page, block.Text)
	}
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	t.Parallel()
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	for _, page := range append(rig.ManualPages(t), rig.Must(filepath.Glob(rig.Root(t, "*.md")))(t)...) {
		for _, match := range link.FindAllStringSubmatch(string(rig.Must(os.ReadFile(page))(t)), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			_, err := os.Stat(target)
			if assert.NoError(t, err, page) && match[2] != "" {
				assert.Contains(t, anchorsOf(t, target), match[2], "%s links to %s", page, match[0])
			}
		}
	}
}

// anchorsOf returns the anchors that GitHub gives to a page's headings.
func anchorsOf(t *testing.T, page string) (anchors []string) {
	heading := regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, match := range heading.FindAllStringSubmatch(string(rig.Must(os.ReadFile(page))(t)), -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}

func TestTheManualsExamplesWithoutACluster(t *testing.T) {
	t.Parallel()
	binary := rig.Nodeward(t, false)
	dir := t.TempDir()
	require.NoError(t, os.Symlink(rig.Root(t, "manifests"), filepath.Join(dir, "manifests")))
	// run ignores the exit code, because the scans are meant to fail.
	run := func(script string) string {
		command := exec.Command("bash", "-c", script)
		command.Dir = dir
		path := filepath.Dir(rig.Tool(t, "helm")) + ":" + filepath.Dir(binary) + ":" + os.Getenv("PATH")
		command.Env = append(os.Environ(), "PATH="+path, "KUBECONFIG="+os.DevNull)
		output, _ := command.CombinedOutput()
		return string(output)
	}
	run(rig.ManualStep(t, "chart"))
	for _, mark := range []string{"readme-before", "offline", "preview"} {
		rig.RequireShown(t, mark+" output", run(rig.ManualStep(t, mark)))
	}

	rig.Replace(t, filepath.Join(dir, "values.yaml"), []byte(rig.ManualStep(t, "readme values")))
	rig.RequireShown(t, "readme-after output", run("helm template nodeward chart --kube-version 1.30.0 -f values.yaml | "+
		"nodeward scan -f - -f manifests/examples/agents.yaml"))
}
