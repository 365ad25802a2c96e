package chart

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/manifests"
)

// Values is a file of the chart's values, to add to. Its comments, its order and its unknown keys stay.
type Values struct {
	// Given is what the file said before any edit.
	Given Given

	// text is printed as it is, unless there has been an edit.
	text     []byte
	document *yamlv3.Node
	edited   bool
	profiles Profiles
}

// Given is what the commands need to know of values.
type Given struct {
	Agents   map[string]*Agent
	Unlisted struct {
		Action string
		Except []string
	}
	Driver struct {
		Enabled        *bool
		Action         string
		ServiceAccount cluster.Account
	}
}

// Agent is one entry of `agents`.
type Agent struct {
	Profile, Action string
	ServiceAccount  cluster.Account
	Allow           Allow
	Objects         struct{ Action string }
}

// NewValues returns empty ones.
func (c Chart) NewValues() *Values {
	root := &yamlv3.Node{Kind: yamlv3.MappingNode}
	return &Values{document: &yamlv3.Node{Kind: yamlv3.DocumentNode, Content: []*yamlv3.Node{root}}, edited: true, profiles: c.Profiles}
}

var commentLine = regexp.MustCompile(`#[^\r\n]*`)

// ParseValues takes a user's file.
func (c Chart) ParseValues(text []byte) (*Values, error) {
	if len(text) == 0 {
		return nil, errors.New("the file is empty, as when the output is sent to it too: restore it, and write to another; for no values, put {} in it")
	}
	v, decoder := c.NewValues(), yamlv3.NewDecoder(bytes.NewReader(text))
	v.text, v.edited = text, false
	var document, second yamlv3.Node
	// Decoding finds a key that is given twice, and an alias of itself. The values' shape is the chart's to judge.
	var whole map[string]any
	switch err := decoder.Decode(&document); {
	case errors.Is(err, io.EOF) || err == nil && document.Content[0].Tag == "!!null":
		v.document.HeadComment = strings.Join(commentLine.FindAllString(string(text), -1), "\n")
	case err != nil:
		return nil, fmt.Errorf("%w; look for a tab, a no-break space or pasted text", err)
	case document.Content[0].Kind != yamlv3.MappingNode:
		return nil, errors.New("these are no Helm values: the file must be a map, with keys such as agents")
	default:
		if err := document.Decode(&whole); err != nil {
			return nil, err
		}
		v.document = writtenOut(&document)
	}
	if err := decoder.Decode(&second); !errors.Is(err, io.EOF) && (err != nil || second.Content[0].Tag != "!!null") {
		return nil, errors.New("the file has several YAML documents: pass one that holds the values alone")
	}
	// Helm reads YAML 1.1, as this library does.
	if err := yaml.Unmarshal(text, &v.Given); err != nil {
		return nil, fmt.Errorf("agents, unlisted or driver is not in the form that the chart's values.yaml shows: %w", err)
	}
	if v.find("kind") != nil && v.find("apiVersion") != nil {
		return nil, errors.New("this is a Kubernetes object: pass the chart's values in a file of their own")
	}
	v.Delete("USER-SUPPLIED VALUES") // The first line of `helm get values`.
	return v, nil
}

// RecordedValues takes all that a chart was given, in JSON, and returns what differs from this one's defaults.
func (c Chart) RecordedValues(recorded string) (*Values, error) {
	text, err := fs.ReadFile(manifests.FS(), "chart/values.yaml")
	if err == nil {
		text, err = yaml.YAMLToJSON(text)
	}
	if err == nil {
		text, err = jsonpatch.CreateMergePatch(text, []byte(recorded))
	}
	if err == nil {
		text, err = yaml.JSONToYAML(text)
	}
	if err != nil {
		return nil, fmt.Errorf("the values on the policy: %w", err)
	}
	return c.ParseValues(text)
}

// IsEmpty reports whether the file sets no value.
func (v *Values) IsEmpty() bool { return len(v.document.Content[0].Content) == 0 }

// Agent returns the given entry that names the account, and its key, or nil.
func (v *Values) Agent(who cluster.Account) (key string, agent *Agent) {
	for _, key := range slices.Sorted(maps.Keys(v.Given.Agents)) {
		if agent := v.Given.Agents[key]; agent != nil {
			named, usual := agent.ServiceAccount, v.profiles.Named(agent.Profile).ServiceAccount
			if who.Namespace == cmp.Or(named.Namespace, usual.Namespace) && who.Name == cmp.Or(named.Name, usual.Name) {
				return key, agent
			}
		}
	}
	return "", nil
}

// Excepts reports whether the given unlisted.except has the account, in any spelling that the chart takes.
func (v *Values) Excepts(who cluster.Account) bool {
	return slices.ContainsFunc(v.Given.Unlisted.Except, func(entry string) bool {
		entry = strings.ReplaceAll(strings.TrimSpace(entry), "/", ":")
		return entry == who.Username() || entry == who.Namespace+":"+who.Name
	})
}

// AddAgent adds an entry in audit, under the wanted key if that is free, and returns its key. A nil profile is left out.
func (v *Values) AddAgent(wanted string, who cluster.Account, profile *string, comments []string) (key string) {
	key = v.freeKey(wanted, who)
	if profile != nil {
		v.Set(Text(*profile), "agents", key, "profile")
	}
	v.Set(Text(who.Namespace), "agents", key, "serviceAccount", "namespace")
	v.Set(Text(who.Name), "agents", key, "serviceAccount", "name")
	v.Set(Text("audit"), "agents", key, "action")
	v.Comment(comments, "agents", key)
	return key
}

// CopyAgent adds the account's entry of the other values.
func (v *Values) CopyAgent(from *Values, who cluster.Account) {
	key, _ := from.Agent(who)
	v.Set(from.find("agents", key), "agents", v.freeKey(key, who))
}

// Copy takes over one value at the top of the other values.
func (v *Values) Copy(from *Values, key string) { v.Set(from.find(key), key) }

func (v *Values) freeKey(wanted string, who cluster.Account) string {
	key := wanted
	if key == "" || v.find("agents", key) != nil {
		// Neither name can hold an underscore, so no two accounts share a key. A dot would split it in --set.
		key = who.Namespace + "_" + strings.ReplaceAll(who.Name, ".", "_")
	}
	for v.find("agents", key) != nil {
		key += "_"
	}
	return key
}

// Allow adds to the agent's `allow`. Its lists must be in order.
func (v *Values) Allow(key string, more Allow) {
	for _, list := range more.Lists() {
		v.Append(*list.Keys, suggestPrefixes(*list.Keys), "agents", key, "allow", list.Name)
	}
	if more.Cordon {
		v.Set(Flag(true), "agents", key, "allow", "cordon")
	}
}

// suggestPrefixes takes sorted keys, and names what those of one domain have in common.
func suggestPrefixes(keys []string) (suggestions []string) {
	for len(keys) > 0 {
		domain, _, qualified := strings.Cut(keys[0], "/")
		prefix, n := keys[0], 1
		for ; qualified && n < len(keys) && strings.HasPrefix(keys[n], domain+"/"); n++ {
			for !strings.HasPrefix(keys[n], prefix) {
				prefix = prefix[:len(prefix)-1]
			}
		}
		if n > 1 {
			suggestions = append(suggestions, fmt.Sprintf("If the agent makes up such keys, %s* covers %d of these.", prefix, n))
		}
		keys = keys[n:]
	}
	return suggestions
}

// Print writes the whole file.
func (v *Values) Print(out io.Writer) error {
	if !v.edited {
		_, err := out.Write(v.text)
		return err
	}
	encoder := yamlv3.NewEncoder(out)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(v.document), encoder.Close())
}
