// Package console is what the commands share in writing to a person.
package console

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/briandowns/spinner"
)

// Progress is a line on stderr that says what a command is doing. It shows only on a terminal.
type Progress struct{ line *spinner.Spinner }

// StartProgress shows the line until Stop.
func StartProgress() Progress {
	rotatingBar := spinner.CharSets[9]
	line := spinner.New(rotatingBar, 150*time.Millisecond,
		spinner.WithWriterFile(os.Stderr), spinner.WithHiddenCursor(false))
	line.Start()
	return Progress{line}
}

// Say replaces the line's text.
func (p Progress) Say(text string) {
	p.line.Lock()
	defer p.line.Unlock()
	p.line.Suffix = " " + text
}

// Stop erases the line.
func (p Progress) Stop() { p.line.Stop() }

// Printable makes text from a file or a cluster safe for one line of a terminal or of a YAML comment.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, text)
}

// All lists names in order, each once.
func All(names []string) string {
	return strings.Join(distinct(names), ", ")
}

// Some is All, cut so that a large cluster does not flood the terminal.
func Some(names []string) string { return first(8, names, ", ") }

// Few is Some for longer texts.
func Few(texts []string, separator string) string { return first(3, texts, separator) }

func first(most int, names []string, separator string) string {
	if names = distinct(names); len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], separator), len(names)-most)
	}
	return strings.Join(names, separator)
}

func distinct(names []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
