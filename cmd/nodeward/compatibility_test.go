package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"

	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
)

// requireReleased holds the surface to testdata's list. A new line may be added
// there; changing or removing one breaks programs that rely on it.
func requireReleased(t *testing.T, file string, surface []string) {
	released, err := os.ReadFile("testdata/" + file)
	require.NoError(t, err)
	require.ElementsMatch(t, strings.Split(strings.TrimSpace(string(released)), "\n"), surface)
}

func TestFlagsAreAsReleased(t *testing.T) {
	var surface []string
	for _, command := range newRoot().Commands() {
		command.Flags().VisitAll(func(f *pflag.Flag) {
			surface = append(surface, fmt.Sprintf("%s --%s -%s %s %q", command.Name(), f.Name, f.Shorthand, f.Value.Type(), f.DefValue))
		})
	}
	requireReleased(t, "flags.txt", surface)
}

func TestGRPCAPIIsAsReleased(t *testing.T) {
	var surface []string
	file := nodewardv1.File_sidecar_api_v1_nodeward_proto
	for i := range file.Services().Len() {
		for methods, j := file.Services().Get(i).Methods(), 0; j < methods.Len(); j++ {
			m := methods.Get(j)
			surface = append(surface, fmt.Sprintf("%s(%s stream=%t) %s stream=%t", m.FullName(), m.Input().Name(), m.IsStreamingClient(), m.Output().Name(), m.IsStreamingServer()))
		}
	}
	for i := range file.Messages().Len() {
		message := file.Messages().Get(i)
		for j := range message.Fields().Len() {
			f := message.Fields().Get(j)
			surface = append(surface, fmt.Sprintf("%s = %d %s %s", f.FullName(), f.Number(), f.Cardinality(), typeOf(f)))
		}
		for j := range message.Enums().Len() {
			for values, k := message.Enums().Get(j).Values(), 0; k < values.Len(); k++ {
				surface = append(surface, fmt.Sprintf("%s = %d", values.Get(k).FullName(), values.Get(k).Number()))
			}
		}
	}
	requireReleased(t, "grpc.txt", surface)
}

func typeOf(f protoreflect.FieldDescriptor) string {
	switch {
	case f.IsMap():
		return "map<" + typeOf(f.MapKey()) + "," + typeOf(f.MapValue()) + ">"
	case f.Message() != nil:
		return string(f.Message().FullName())
	case f.Enum() != nil:
		return string(f.Enum().FullName())
	}
	return f.Kind().String()
}
