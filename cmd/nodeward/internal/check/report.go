package check

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// Status is how a finding bears on the verdict. Only Fail fails it.
type Status string

// The statuses.
const (
	Pass Status = "pass"
	Info Status = "info"
	Warn Status = "warn"
	Fail Status = "fail"
)

// Finding is one thing that a check saw.
type Finding struct {
	Check   string `json:"check"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	Cure    string `json:"cure,omitempty"`
}

// Report is the outcome of a run.
type Report struct {
	OK       bool      `json:"ok"`
	Findings []Finding `json:"findings"`
}

// Print writes the report for a person.
func (r Report) Print(out io.Writer) error {
	var text strings.Builder
	for _, f := range r.Findings {
		fmt.Fprintf(&text, "%-4s  %-17s %s\n", strings.ToUpper(string(f.Status)), f.Check, f.Message)
		if f.Cure != "" {
			fmt.Fprintf(&text, "%24s%s\n", "Cure: ", f.Cure)
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func pass(message string) []Finding { return []Finding{{Status: Pass, Message: message}} }
func info(message string) []Finding { return []Finding{{Status: Info, Message: message}} }
func warn(message, cure string) []Finding {
	return []Finding{{Status: Warn, Message: message, Cure: cure}}
}
func fail(message, cure string) []Finding {
	return []Finding{{Status: Fail, Message: message, Cure: cure}}
}

// orPass returns the findings, after a pass if none of them is a failure or a warning.
func orPass(findings []Finding, message string) []Finding {
	if slices.ContainsFunc(findings, func(f Finding) bool { return f.Status == Fail || f.Status == Warn }) {
		return findings
	}
	return append(pass(message), findings...)
}

// some lists names without flooding the terminal of a large cluster.
func some(names []string) string {
	const most = 8
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
