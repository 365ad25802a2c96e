package installed

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func release(namespace, name string) Release {
	return Release{
		Installation: Installation{Namespace: namespace},
		Name:         name,
		metadata:     metav1.ObjectMeta{Name: policyNameOf(name)},
	}
}

func TestChoiceOf(t *testing.T) {
	fluid := release("storage", "fluid")
	cache := release("storage", "cache")
	agents := release("security", "agents")
	renamedByArgoCD := release("storage", "fluid")
	renamedByArgoCD.Name = "application"
	movedByKustomize := appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{
		Namespace: "moved", Name: "fluid-nodeward", Labels: map[string]string{SystemLabel: "true"},
	}}

	for name, test := range map[string]struct {
		choice     Choice
		releases   []Release
		daemonSets []appsv1.DaemonSet
		want       []Release
		wantErr    string
	}{
		"no release is installed": {
			wantErr: ErrNone.Error(),
		},
		"the kubeconfig's namespace is ignored if all releases are in one namespace": {
			choice:   Choice{Namespace: "default"},
			releases: []Release{cache, fluid},
			want:     []Release{cache, fluid},
		},
		"the kubeconfig's namespace decides among several namespaces": {
			choice:   Choice{Namespace: "security"},
			releases: []Release{agents, fluid},
			want:     []Release{agents},
		},
		"the kubeconfig's namespace is none of several": {
			choice:   Choice{Namespace: "default"},
			releases: []Release{agents, fluid},
			wantErr:  "these releases: agents in namespace security, fluid in namespace storage",
		},
		"a given namespace is never ignored": {
			choice:   Choice{Namespace: "default", NamespaceGiven: true},
			releases: []Release{fluid},
			wantErr:  "namespace default has no matching release",
		},
		"an empty namespace matches any": {
			releases: []Release{agents, fluid},
			want:     []Release{agents, fluid},
		},
		"a name finds its release in any namespace": {
			choice:   Choice{Namespace: "default", Name: "fluid"},
			releases: []Release{agents, cache, fluid},
			want:     []Release{fluid},
		},
		"no release has the name": {
			choice:   Choice{Namespace: "storage", Name: "typo"},
			releases: []Release{fluid},
			wantErr:  "no matching release",
		},
		"a name is also compared with the policy's": {
			choice:   Choice{Name: "fluid"},
			releases: []Release{renamedByArgoCD},
			want:     []Release{renamedByArgoCD},
		},
		"a release is also in the namespace of its DaemonSet": {
			choice:     Choice{Namespace: "moved", NamespaceGiven: true},
			releases:   []Release{cache, fluid},
			daemonSets: []appsv1.DaemonSet{movedByKustomize},
			want:       []Release{fluid},
		},
	} {
		t.Run(name, func(t *testing.T) {
			chosen, err := test.choice.Of(test.releases, test.daemonSets)
			if test.wantErr == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.wantErr)
			}
			require.Equal(t, test.want, chosen)
		})
	}
}

func TestChoiceOne(t *testing.T) {
	releases := []Release{release("storage", "cache"), release("storage", "fluid")}

	chosen, err := Choice{Name: "fluid"}.One(releases)
	require.NoError(t, err)
	require.Equal(t, "fluid", chosen.Name)

	_, err = Choice{}.One(releases)
	require.ErrorContains(t, err, "there are several releases")
	require.ErrorContains(t, err, "Choose one with --release")

	_, err = Choice{}.One(nil)
	require.ErrorIs(t, err, ErrNone)
}

func TestChoiceNamesNewRelease(t *testing.T) {
	releases := []Release{release("storage", "fluid")}
	for name, test := range map[string]struct {
		choice Choice
		want   bool
	}{
		"no name":                    {choice: Choice{Namespace: "other", NamespaceGiven: true}, want: false},
		"an installed release":       {choice: Choice{Name: "fluid"}, want: false},
		"another name":               {choice: Choice{Name: "cache"}, want: true},
		"the kubeconfig's namespace": {choice: Choice{Name: "fluid", Namespace: "other"}, want: false},
		"another namespace is given": {
			choice: Choice{Name: "fluid", Namespace: "other", NamespaceGiven: true},
			want:   true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, test.want, test.choice.NamesNewRelease(releases))
		})
	}
}
