package console

import (
	"fmt"
	"strings"

	"github.com/mitchellh/go-wordwrap"
)

const (
	width      = 80
	labelWidth = 12
)

// Page is text that fits a terminal, but for a single word that is longer than a line.
type Page struct{ strings.Builder }

// Text adds a paragraph.
func (p *Page) Text(text string) {
	p.WriteString(wordwrap.WrapString(Printable(text), width) + "\n")
}

// Line adds text in a column beside its label.
func (p *Page) Line(label, text string) {
	for line := range strings.Lines(wordwrap.WrapString(Printable(text), width-labelWidth) + "\n") {
		fmt.Fprintf(&p.Builder, "%-*s%s", labelWidth, label, line)
		label = ""
	}
}

// Break adds an empty line, unless there is one or the page is empty.
func (p *Page) Break() {
	if p.Len() > 0 && !strings.HasSuffix(p.String(), "\n\n") {
		p.WriteString("\n")
	}
}
