//go:build browser

package report

import (
	"context"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// harness shows the page in a frame, runs a test's script on it, and leaves what that noted as its own text.
const harness = `<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,"><body><script>
const frame = Object.assign(document.createElement("iframe"), {src: "/page", style: %q}), notes = [];
frame.onload = () => {
  const page = frame.contentDocument, all = s => [...page.querySelectorAll(s)], one = s => page.querySelector(s);
  const note = (...values) => notes.push(values.join(" ")), texts = s => all(s).map(e => e.textContent).join("|");
  const set = (s, value) => { one(s).value = value; one(s).dispatchEvent(new Event("input")); };
  const box = e => e.getBoundingClientRect();
  try { %s } catch (error) { note(error); }
  document.body.innerHTML = "<output></output>";
  document.body.firstChild.textContent = notes.join("\n");
};
document.body.append(frame);
</script>`

// inBrowser runs script on the record's page in Chromium, and returns its notes.
func inBrowser(t *testing.T, record *record, frameStyle, script string) string {
	page, err := record.report(record.encode()).Page()
	check(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch request.URL.Path {
		case "/":
			_, _ = io.WriteString(w, fmt.Sprintf(harness, "height:900px;"+frameStyle, script))
		case "/page":
			_, _ = w.Write(page)
		default:
			t.Errorf("the page asked for %s", request.URL)
		}
	}))
	defer server.Close()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--enable-logging=stderr", "--user-data-dir=" + t.TempDir(), "--dump-dom", server.URL,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var log strings.Builder
	browser := exec.CommandContext(ctx, "chromium", args...)
	browser.Stderr, browser.WaitDelay = &log, 10*time.Second
	dom, err := browser.Output()
	if err != nil || strings.Contains(log.String(), ":CONSOLE") {
		t.Fatalf("Chromium: %v\n%s", err, &log)
	}
	_, notes, _ := strings.Cut(string(dom), "<output>")
	notes, _, _ = strings.Cut(notes, "</output>")
	return html.UnescapeString(notes)
}

func TestBrowserTimeline(t *testing.T) {
	expect(t, "timeline", inBrowser(t, diamond(t), "width:1200px;color-scheme:light", `
		note(texts(".row .name"), texts(".row.critical .name"), texts(".figure b"));
		const track = box(one(".row .track")), bar = box(one("[title^='right build']"));
		note("from", Math.round(15 * (bar.left - track.left) / track.width), "for", Math.round(15 * bar.width / track.width));
		set("[type=search]", "T"); note(texts(".row:not([hidden]) .name"));
		one("[type=checkbox]").click(); note(texts(".row:not([hidden]) .name"));
		const width = box(one(".chart")).width; set("[type=range]", 2); note("zoom", Math.round(box(one(".chart")).width / width));
		note(getComputedStyle(page.body).color);`),
		"base|alone|left|right|top base|right|top 15.0s|13.0s|0 MB|1 of 5 nodes\nfrom 5 for 5\nleft|right|top\nright|top\nzoom 4\nrgb(27, 35, 48)")
}

func TestBrowserMatrixOnADarkPhone(t *testing.T) {
	expect(t, "matrix", inBrowser(t, matrixRecord(t), "width:380px;color-scheme:dark", `
		note(texts("#matrix thead tr > *"));
		note(texts("#matrix tbody tr:last-child > *"));
		one("#failures details").open = false; one("#matrix .failed").click();
		note(one("#failures details").open, texts("#failures summary b"));
		note(texts("#failures pre"));
		note(all("img").length, page.title, page.documentElement.scrollWidth <= 380, getComputedStyle(page.body).color);`),
		"standard|17|17|20|20|type|Debug|Release|Debug|Release|compiler\n"+
			"clang|✓ 8.0s|failed|✓ 10.0s|\ntrue app@5\n"+markup+"\n0 rockbuild report true rgb(228, 233, 240)")
}

func TestBrowserWith4000Nodes(t *testing.T) {
	expect(t, "rows", inBrowser(t, largeRecord(t), "width:1200px", `
		note(all(".row").length, all(".row.critical").length, box(one("#timeline")).height < 900);
		set("[type=search]", "lib399"); note(all(".row:not([hidden])").length);`),
		"4000 100 true\n11")
}
