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
			flags := commands[words[0]].Flags()
			name := strings.TrimLeft(flag, "-")
			isShorthand := len(name) == 1 && flags.ShorthandLookup(name) != nil
			require.True(t, isShorthand || flags.Lookup(name) != nil, "%s %s", words[0], flag)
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
		surface = append(surface, describeService(file.Services().Get(i))...)
	}
	for i := range file.Messages().Len() {
		surface = append(surface, describeMessage(file.Messages().Get(i))...)
	}
	require.ElementsMatch(t, strings.Split(released(t, "grpc.txt"), "\n"), surface)
}

func describeService(service protoreflect.ServiceDescriptor) (lines []string) {
	for i := range service.Methods().Len() {
		m := service.Methods().Get(i)
		lines = append(lines, fmt.Sprintf("%s(%s stream=%t) %s stream=%t",
			m.FullName(), m.Input().Name(), m.IsStreamingClient(), m.Output().Name(), m.IsStreamingServer()))
	}
	return lines
}

func describeMessage(message protoreflect.MessageDescriptor) (lines []string) {
	for i := range message.Fields().Len() {
		f := message.Fields().Get(i)
		lines = append(lines, fmt.Sprintf("%s = %d %s %s", f.FullName(), f.Number(), f.Cardinality(), typeOf(f)))
	}
	for i := range message.Enums().Len() {
		values := message.Enums().Get(i).Values()
		for j := range values.Len() {
			lines = append(lines, fmt.Sprintf("%s = %d", values.Get(j).FullName(), values.Get(j).Number()))
		}
	}
	return lines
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
