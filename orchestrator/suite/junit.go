package suite

import (
	"encoding/xml"
	"io"
)

type junitCounts struct {
	Tests    int     `xml:"tests,attr"`
	Failures int     `xml:"failures,attr"`
	Skipped  int     `xml:"skipped,attr"`
	Seconds  float64 `xml:"time,attr"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Seconds float64       `xml:"time,attr"`
	Failure *junitMessage `xml:"failure"`
	Skipped *junitMessage `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
}

// WriteJUnit writes results as JUnit XML, with a test suite for each node.
func WriteJUnit(w io.Writer, results []Result) error {
	var report struct {
		XMLName xml.Name `xml:"testsuites"`
		junitCounts
		Suites []junitSuite `xml:"testsuite"`
	}
	// Some readers take no exponent, which very small numbers would get.
	round := func(seconds float64) float64 { return float64(int64(seconds*1000)) / 1000 }
	for _, result := range results {
		s := junitSuite{Name: result.Node, junitCounts: junitCounts{
			len(result.Cases), Count(result.Cases, Failed), Count(result.Cases, Skipped), round(result.Seconds),
		}}
		for _, c := range result.Cases {
			one := junitCase{Name: c.Name, Class: result.Node, Seconds: round(c.Seconds), Output: c.Output}
			switch c.Outcome {
			case Failed:
				one.Failure = &junitMessage{c.Reason}
			case Skipped:
				one.Skipped = &junitMessage{c.Reason}
			}
			s.Cases = append(s.Cases, one)
		}
		report.junitCounts = junitCounts{report.Tests + s.Tests, report.Failures + s.Failures, report.Skipped + s.Skipped, round(report.Seconds + s.Seconds)}
		report.Suites = append(report.Suites, s)
	}
	data, err := xml.MarshalIndent(report, "", "  ")
	if err == nil {
		_, err = io.WriteString(w, xml.Header+string(data)+"\n")
	}
	return err
}
