package console

import "github.com/fatih/color"

// Style is how text stands out on a terminal. It has no effect if stdout is not a terminal, or if NO_COLOR is set.
type Style color.Attribute

// The styles.
const (
	Plain   = Style(color.Reset)
	Strong  = Style(color.Bold)
	Good    = Style(color.FgGreen)
	Caution = Style(color.FgYellow)
	Bad     = Style(color.FgRed)
)

// Apply returns the text in this style. Pad the text to its column first, because the escape codes take no room.
func (s Style) Apply(text string) string {
	if s == Plain {
		return text
	}
	return color.New(color.Attribute(s)).Sprint(text)
}
