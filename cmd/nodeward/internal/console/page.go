package console

import (
	"fmt"
	"strings"

	"github.com/mitchellh/go-wordwrap"
)

// width is the width of a terminal. Only a command, a table row or a single long word can be wider.
const width = 80

// Page builds text for a person to read. It makes all the text that it is given safe for a terminal.
type Page struct{ strings.Builder }

// Heading adds a line that stands out, after an empty line.
func (p *Page) Heading(text string) {
	p.Break()
	p.Field(Strong, "", 0, text)
}

// Text adds a paragraph.
func (p *Page) Text(text string) { p.Field(Plain, "", 0, text) }

// Item adds a paragraph as an item of a list.
func (p *Page) Item(text string) { p.Field(Plain, "  -", 4, text) }

// Field adds a label, and beside it a paragraph that starts in the given column. The style applies to the label, or
// to the paragraph if there is no label.
func (p *Page) Field(style Style, label string, column int, text string) {
	margin := fmt.Sprintf("%-*s", column, Printable(label))
	for line := range strings.SplitSeq(wordwrap.WrapString(Printable(text), uint(width-column)), "\n") {
		switch {
		case label == "":
			p.WriteString(margin + style.Apply(line) + "\n")
		case strings.TrimSpace(margin) == "":
			p.WriteString(margin + line + "\n")
		default:
			p.WriteString(style.Apply(margin) + line + "\n")
		}
		margin = strings.Repeat(" ", column)
	}
}

// Command adds an indented line that is never wrapped, so that it can be copied.
func (p *Page) Command(text string) { p.WriteString("  " + Printable(text) + "\n") }

// Break adds an empty line, unless there is one already or the page is empty.
func (p *Page) Break() {
	if p.Len() > 0 && !strings.HasSuffix(p.String(), "\n\n") {
		p.WriteString("\n")
	}
}

// Row is one row of a table. The style applies to its first cell.
type Row struct {
	Style Style
	Cells []string
}

// Table adds the rows under a header, in columns. Each row stays on one line.
func (p *Page) Table(header []string, rows []Row) {
	rows = append([]Row{{Cells: header}}, rows...)
	widths := make([]int, len(header))
	for _, row := range rows {
		for i, cell := range row.Cells {
			widths[i] = max(widths[i], len(cell))
		}
	}
	for _, row := range rows {
		var cells []string
		for i, cell := range row.Cells {
			cells = append(cells, fmt.Sprintf("%-*s", widths[i], Printable(cell)))
		}
		cells[0] = row.Style.Apply(cells[0])
		p.WriteString(strings.TrimRight(strings.Join(cells, "  "), " ") + "\n")
	}
}

// Count returns the number with the noun, such as "1 Node" or "2 Nodes". The noun's plural must end in s.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
