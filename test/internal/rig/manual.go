package rig

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
)

// Block is a fenced block of code in the README or the manual.
type Block struct {
	Page string
	// Mark is the text of the HTML comment on the line above the block, or "" if there is none.
	Mark     string
	Language string
	Text     string
}

// ManualPages returns the paths of the README and the pages under docs.
func ManualPages(t T) []string {
	return append(Must(filepath.Glob(Root(t, "docs", "*.md")))(t), Root(t, "README.md"))
}

// ManualBlocks returns the blocks of all pages.
func ManualBlocks(t T) (blocks []Block) {
	fenced := regexp.MustCompile("(?ms)^(?:<!-- ([^\n]*) -->\n)?```(\\w*)\n(.*?)^```$")
	for _, page := range ManualPages(t) {
		for _, match := range fenced.FindAllStringSubmatch(string(Must(os.ReadFile(page))(t)), -1) {
			blocks = append(blocks, Block{Page: filepath.Base(page), Mark: match[1], Language: match[2], Text: match[3]})
		}
	}
	return blocks
}

// ManualHas reports whether any block has this mark.
func ManualHas(t T, mark string) bool {
	return slices.ContainsFunc(ManualBlocks(t), func(b Block) bool { return b.Mark == mark })
}

// ManualStep returns the text of the block with this mark. Several pages may repeat a block, with the same text.
func ManualStep(t T, mark string) string {
	t.Helper()
	var texts []string
	for _, block := range ManualBlocks(t) {
		if block.Mark == mark {
			texts = append(texts, block.Text)
		}
	}
	require.Len(t, slices.Compact(texts), 1, "the manual must have exactly one text with the mark %q", mark)
	return texts[0]
}

// RequireShown fails unless the block with this mark shows the output. In the block, "..." stands for any text.
// Line breaks and indentation may differ, so that the manual can wrap a long line.
func RequireShown(t T, mark, output string) {
	t.Helper()
	shown := ManualStep(t, mark)
	var parts []string
	for part := range strings.SplitSeq(shown, "...") {
		parts = append(parts, regexp.QuoteMeta(strings.Join(strings.Fields(part), " ")))
	}
	pattern := regexp.MustCompile("^" + strings.Join(parts, ".*") + "$")
	if !pattern.MatchString(strings.Join(strings.Fields(output), " ")) {
		t.Errorf("Under the mark %q, the manual shows:\n%s\nThe real output is:\n%s", mark, shown, output)
	}
}
