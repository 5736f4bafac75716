package suite

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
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
}

// Suite runs ctest in dashboard mode, whose XML report every version writes.
func (c CTest) Suite(selection Selection) (*Suite, error) {
	cmake, err := filepath.EvalSymlinks(c.CMake)
	if err = cmp.Or(err, fsx.EmptyDir(c.Scratch)); err != nil {
		return nil, err
	}
	for name, text := range map[string]string{
		CTestFile:               fmt.Sprintf("set(ENV{LD_LIBRARY_PATH} %s)\nsubdirs(%s)\n", literal(c.LibraryPath), literal(c.Tests)),
		"CTestCustom.cmake":     fmt.Sprintf("include(%s OPTIONAL)\n", literal(c.Tests+"/CTestCustom.cmake")),
		"DartConfiguration.tcl": "Site: rockbuild\nBuildName: " + c.BuildType + "\n",
	} {
		err = errors.Join(err, fsx.WriteFile(c.Scratch+"/"+name, []byte(text)))
	}
	args := []string{filepath.Dir(cmake) + "/ctest", "-T", "Test", "-C", c.BuildType, "--no-compress-output", "--output-on-failure"}
	if selection.Include != nil {
		args = append(args, "-R", selection.Include.String())
	}
	if selection.Exclude != nil {
		args = append(args, "-E", selection.Exclude.String())
	}
	if selection.Timeout > 0 {
		args = append(args, "--timeout", fmt.Sprint(int64(math.Ceil(selection.Timeout.Seconds()))))
	}
	return &Suite{Step: buildsys.Step{Commands: []buildsys.Command{{Dir: c.Scratch, Args: args}}}, Cases: c.cases}, err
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
