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
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestTheChartAcceptsEveryExampleInTheManual(t *testing.T) {
	t.Parallel()
	for _, block := range rig.ManualBlocks(t) {
		if isValuesExample(block) {
			_, err := helmTemplate(t, anyHelm, rig.Chart(t), valuesFlag(t, block.Text))
			assert.NoError(t, err, "%s in %s", block.Mark, block.Page)
		}
	}
	require.YAMLEq(t, readFile(t, "manifests/fluid-values.yaml"), rig.ManualStep(t, "fluid manifest"))
}

func isValuesExample(block rig.Block) bool {
	return block.Language == "yaml" && strings.HasSuffix(block.Mark, " values")
}

// A block that no test uses could go out of date unnoticed, so its mark must say that it is not run.
func TestEveryBlockOfTheManualIsTested(t *testing.T) {
	t.Parallel()
	var tests strings.Builder
	require.NoError(t, filepath.WalkDir(rig.Root(t, "test"), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, "_test.go") {
			tests.Write(rig.Must(os.ReadFile(path))(t))
		}
		return err
	}))
	testsMention := func(mark string) bool { return strings.Contains(tests.String(), `"`+mark+`"`) }
	for _, block := range rig.ManualBlocks(t) {
		isDiagram := block.Language == "mermaid"
		// A block of text shows a command's output, which a test must always compare.
		mayBeSkipped := block.Mark == "not run" && block.Language != "text"
		if isDiagram || mayBeSkipped || isValuesExample(block) {
			continue
		}
		// The tests that run a step also compare its output.
		step := strings.TrimSuffix(block.Mark, " output")
		isUsed := testsMention(step) || testsMention(block.Mark)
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
		words := punctuation.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

// workDir is the directory of someone who follows the manual without a cluster.
type workDir struct {
	t    *testing.T
	path string
	env  []string
}

func newWorkDir(t *testing.T) workDir {
	tools := []string{filepath.Dir(rig.Tool(t, "helm")), filepath.Dir(rig.Nodeward(t, false)), os.Getenv("PATH")}
	env := append(os.Environ(), "PATH="+strings.Join(tools, ":"), "KUBECONFIG="+os.DevNull)
	return workDir{t: t, path: t.TempDir(), env: env}
}

// shell returns what the script prints to both stdout and stderr.
func (d workDir) shell(script string) (string, error) {
	command := exec.Command("bash", "-ec", script)
	command.Dir = d.path
	command.Env = d.env
	output, err := command.CombinedOutput()
	return string(output), err
}

// run runs a step that must succeed.
func (d workDir) run(mark string) string {
	output, err := d.shell(rig.ManualStep(d.t, mark))
	require.NoError(d.t, err, output)
	return output
}

// runFailingScan runs a step whose scan must fail, and compares its output.
func (d workDir) runFailingScan(mark string) {
	output, err := d.shell(rig.ManualStep(d.t, mark))
	require.Error(d.t, err, output)
	rig.RequireShown(d.t, mark+" output", output)
}

func (d workDir) read(name string) string {
	return string(rig.Must(os.ReadFile(filepath.Join(d.path, name)))(d.t))
}

func (d workDir) write(name, text string) {
	rig.Replace(d.t, filepath.Join(d.path, name), []byte(text))
}

func TestTheFirstExamplesOfTheManual(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	require.NoError(t, os.Symlink(rig.Root(t, "manifests"), filepath.Join(d.path, "manifests")))
	d.run("chart")
	for _, mark := range []string{"readme-before", "offline", "preview"} {
		d.runFailingScan(mark)
	}

	d.write("values.yaml", rig.ManualStep(t, "readme values"))
	output, err := d.shell("helm template nodeward chart --kube-version 1.30.0 -f values.yaml | " +
		"nodeward scan -f - -f manifests/examples/agents.yaml")
	require.Error(t, err)
	rig.RequireShown(t, "readme-after output", output)
}

func TestTheGuideForFixes(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	d.run("chart")
	d.runFailingScan("fixes-scan")
	d.runFailingScan("fixes-details")
	d.run("fixes-patch")
	rig.RequireShown(t, "patches manifest", d.read("patches.yaml"))
	d.run("fixes-kustomize")
	d.run("fixes-values")
	require.YAMLEq(t, rig.ManualStep(t, "fixes-drafted values"), d.read("values.yaml"))
	d.runFailingScan("fixes-verify")
}

func TestTheGuideForCI(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	d.run("ci-example")
	d.run("ci-accept")
	finished := rig.ManualStep(t, "ci-accepted values")
	typedByTheUser := regexp.MustCompile(`(?m)^ *(reason|expires): .*\n`)
	require.Equal(t,
		typedByTheUser.ReplaceAllString(finished, ""),
		typedByTheUser.ReplaceAllString(d.read("accepted.yaml"), ""))
	d.write("accepted.yaml", finished)
	rig.RequireShown(t, "ci-passed output", d.run("ci-scan"))

	const role = "metadata: {name: tuner}\nrules:\n"
	const rule = `  - {apiGroups: [""], resources: [secrets], verbs: [get]}` + "\n"
	d.write("rendered/agents.yaml", strings.Replace(d.read("rendered/agents.yaml"), role, role+rule, 1))
	output, err := d.shell(rig.ManualStep(t, "ci-scan"))
	require.Error(t, err)
	rig.RequireShown(t, "ci-failed output", output)

	workflow := rig.ManualStep(t, "workflow manifest")
	require.Equal(t, d.read("chart/extras/examples/github-workflow.yaml"), workflow)
	var parsed struct {
		Jobs map[string]struct{ Steps []struct{ ID, Run string } }
	}
	require.NoError(t, yaml.Unmarshal([]byte(workflow), &parsed))
	for _, step := range parsed.Jobs["scan"].Steps {
		if step.ID == "sarif" {
			rig.Must(d.shell(step.Run))(t)
		}
	}
	require.Equal(t, 1, strings.Count(d.read("nodeward.sarif"), `"ruleId"`), "only the new permission is uploaded")

	d.run("ci-update")
	d.run("ci-scan")
	d.write("values.yaml", rig.ManualStep(t, "readme values"))
	d.run("ci-render-nodeward")
	require.Regexp(t, "node +kube-system/ebs-csi-node-sa", d.run("ci-scan"))
}
