package main

import (
	"fmt"
	"strings"

	"github.com/mitchellh/go-wordwrap"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const helpWidth = 100

// commandGroups returns the commands in the order in which the help shows them.
func commandGroups() []commandGroup {
	return []commandGroup{
		{"Find and restrict node agents:", []*cobra.Command{newScan(), newLearn()}},
		{"Install nodeward:", []*cobra.Command{newChart(), newInject()}},
		{"Check an installation:", []*cobra.Command{newCheck(), newNodes(), newStatus()}},
		{"Commands that only the chart runs, inside its pods:", []*cobra.Command{newServe(), newPrepare(), newProbe()}},
	}
}

type commandGroup struct {
	title    string
	commands []*cobra.Command
}

// printUsage replaces cobra's layout, so that examples come first and kubectl's flags do not bury nodeward's.
func printUsage(command *cobra.Command) error {
	var text strings.Builder
	section := func(title, body string) {
		if body != "" {
			fmt.Fprintf(&text, "%s\n%s\n\n", title, strings.TrimRight(body, "\n"))
		}
	}
	section("Examples:", command.Example)
	for _, group := range command.Groups() {
		section(group.Title, listCommands(command, group.ID))
	}
	section("Other commands:", listCommands(command, ""))

	own, connection := splitFlags(command)
	section("Flags:", own.FlagUsagesWrapped(helpWidth))
	connectionFlags := wordwrap.WrapString(strings.Join(connection, ", "), helpWidth-2)
	section("Connection flags, which work as they do in kubectl:", indent(connectionFlags))
	if command.HasAvailableSubCommands() {
		section("Usage:", indent(command.CommandPath()+" COMMAND [flags]\n"+command.CommandPath()+" COMMAND --help"))
	} else {
		section("Usage:", indent(command.UseLine()))
	}
	_, err := fmt.Fprintln(command.OutOrStderr(), strings.TrimRight(text.String(), "\n"))
	return err
}

func listCommands(parent *cobra.Command, groupID string) string {
	var list strings.Builder
	for _, command := range parent.Commands() {
		if command.GroupID == groupID && command.IsAvailableCommand() {
			fmt.Fprintf(&list, "  %-11s %s\n", command.Name(), command.Short)
		}
	}
	return list.String()
}

// splitFlags returns the command's own flags, and the names of those that it shares with kubectl.
func splitFlags(command *cobra.Command) (own *pflag.FlagSet, connection []string) {
	own = pflag.NewFlagSet(command.Name(), pflag.ContinueOnError)
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if _, isConnection := flag.Annotations[connectionAnnotation]; isConnection {
			connection = append(connection, "--"+flag.Name)
		} else {
			own.AddFlag(flag)
		}
	})
	return own, connection
}

func indent(text string) string {
	if text == "" {
		return ""
	}
	return "  " + strings.ReplaceAll(text, "\n", "\n  ")
}
