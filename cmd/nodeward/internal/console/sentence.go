package console

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Sentence gives the text of an error a capital letter and a full stop, so that it can stand among other sentences.
func Sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}
