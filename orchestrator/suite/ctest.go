package suite

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/buildsys"
)

// CTestFile is the name of the file in which a folder lists its tests.
const CTestFile = "CTestTestfile.cmake"

// A CTest describes a run of ctest.
type CTest struct {
	CMake     string // the program beside which ctest lies
	Tests     string // the folder with the CTestFile
	Scratch   string // emptied, for ctest's own files
	BuildType string
	// LibraryPath is given to the tests alone: ctest must not load a dependency's zlib.
	LibraryPath string
	// Env is for listing the tests, which may run their programs.
	Env     []string
	Targets []buildsys.Target
}

// Suite runs ctest in dashboard mode, whose XML report every version writes. It returns nil if the selection leaves no test.
func (c CTest) Suite(ctx context.Context, selection Selection) (*Suite, error) {
	if err := fsx.EmptyDir(c.Scratch); err != nil {
		return nil, err
	}
	suite, filters := &Suite{Cases: c.cases}, []string{}
	for _, filter := range []struct {
		flag    string
		pattern *regexp.Regexp
	}{{"-R", selection.Include}, {"-E", selection.Exclude}, {"-L", selection.Label}} {
		if filter.pattern != nil {
			filters = append(filters, filter.flag, filter.pattern.String())
		}
	}
	isOptional := func(target buildsys.Target) bool { return target.Optional && target.File != "" }
	if selection.IsPartial() || slices.ContainsFunc(c.Targets, isOptional) {
		var err error
		if filters, suite.Needs, err = c.choose(ctx, selection, filters); err != nil || len(suite.Needs) == 0 {
			return nil, err
		}
	}
	args, err := c.prepare("")
	args = slices.Concat(args, []string{"-T", "Test", "--no-compress-output", "--output-on-failure"}, filters)
	if selection.Timeout > 0 {
		args = append(args, "--timeout", fmt.Sprint(int64(math.Ceil(selection.Timeout.Seconds()))))
	}
	suite.Commands = []buildsys.Command{{Dir: c.Scratch, Args: append(args, selection.Args...)}}
	return suite, err
}

// prepare makes Scratch lead to the tests, after some CMake code, and returns the start of ctest's command line.
func (c CTest) prepare(code string) ([]string, error) {
	cmake, err := filepath.EvalSymlinks(c.CMake)
	for name, text := range map[string]string{
		CTestFile:               fmt.Sprintf("%sset(ENV{LD_LIBRARY_PATH} %s)\nsubdirs(%s)\n", code, literal(c.LibraryPath), literal(c.Tests)),
		"CTestCustom.cmake":     fmt.Sprintf("include(%s OPTIONAL)\n", literal(c.Tests+"/CTestCustom.cmake")),
		"DartConfiguration.tcl": "Site: rockbuild\nBuildName: " + c.BuildType + "\n",
	} {
		err = errors.Join(err, fsx.WriteFile(c.Scratch+"/"+name, []byte(text)))
	}
	return []string{filepath.Dir(cmake) + "/ctest", "-C", c.BuildType}, err
}

// literal quotes text for CMake.
func literal(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`).Replace(text) + `"`
}

type ctestReport struct {
	Tests []struct {
		Status       string `xml:"Status,attr"`
		Name         string
		Output       string `xml:"Results>Measurement>Value"`
		Measurements []struct {
			Name  string `xml:"name,attr"`
			Value string
		} `xml:"Results>NamedMeasurement"`
	} `xml:"Testing>Test"`
}

func (c CTest) cases() (cases []Case, _ error) {
	tag, _ := os.ReadFile(c.Scratch + "/Testing/TAG")
	folder, _, _ := strings.Cut(string(tag), "\n")
	path := filepath.Join(c.Scratch, "Testing", folder, "Test.xml")
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var report ctestReport
	if err := xml.Unmarshal(data, &report); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, test := range report.Tests {
		measured := map[string]string{}
		for _, m := range test.Measurements {
			measured[m.Name] = m.Value
		}
		found := Case{Name: test.Name, Outcome: Failed, Reason: measured["Completion Status"], Output: test.Output}
		found.Seconds, _ = strconv.ParseFloat(measured["Execution Time"], 64)
		switch {
		case test.Status == "passed":
			found.Outcome, found.Reason = Passed, ""
		case test.Status != "notrun":
			if found.Reason = cmp.Or(measured["Fail Reason"], measured["Exit Code"]); found.Reason == "Failed" {
				found.Reason = "exit code " + measured["Exit Value"]
			}
		case strings.HasPrefix(found.Reason, "SKIP_"), found.Reason == "Disabled": // and not a missing program
			found.Outcome = Skipped
		}
		cases = append(cases, found)
	}
	return cases, nil
}
