package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"

	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
)

func TestEveryFlagThatTheManualShowsExists(t *testing.T) {
	commands := map[string]*cobra.Command{}
	for _, command := range newRoot().Commands() {
		commands[command.Name()] = command
	}
	for line := range strings.Lines(released(t, "flags.txt")) {
		words := strings.Fields(line)
		for _, flag := range words[1:] {
			flags, name := commands[words[0]].Flags(), strings.TrimLeft(flag, "-")
			require.True(t, flags.Lookup(name) != nil || len(name) == 1 && flags.ShorthandLookup(name) != nil, "%s %s", words[0], flag)
		}
	}
}

// released returns a list that may grow, and never change.
func released(t *testing.T, file string) string {
	list, err := os.ReadFile("testdata/" + file)
	require.NoError(t, err)
	return strings.TrimSpace(string(list))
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
	require.ElementsMatch(t, strings.Split(released(t, "grpc.txt"), "\n"), surface)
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
