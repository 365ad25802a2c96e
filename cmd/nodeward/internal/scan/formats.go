package scan

import "io"

// Format is one way to print a report, chosen with -o.
type Format struct {
	Name string
	// Print writes the report. The notes are for stderr, so that they stay out of a file that the output goes to.
	//
	// Each format must itself show the report's Unread and problems, in the output or in the notes. The report's
	// Accounts include those that no DaemonSet uses. Names come from the input, so escape them for the format.
	Print func(r Report, out io.Writer) (notes []string, err error)
	// IsDraft is true if the output is something to apply, and not a result. The verdicts then do not affect the
	// exit code.
	IsDraft bool
}

// Formats returns all the formats of a report. The first is the default. To add a format, add it here.
func Formats() []Format {
	return []Format{
		{Name: "text", Print: Report.printText},
		{Name: "json", Print: Report.printJSON},
		{Name: "sarif", Print: Report.printSARIF},
		{Name: "accepted", Print: Report.printAccepted, IsDraft: true},
		{Name: "patch", Print: Report.printPatches, IsDraft: true},
	}
}
