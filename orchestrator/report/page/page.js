"use strict";
// Draws the report. Whatever came from a build goes in as text nodes and properties, never as markup.

const report = JSON.parse(document.getElementById("data").textContent);

// el("b.x.y", {title}, child...) makes an element. Children may be lists; false and undefined ones are left out.
function el(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), { className: classes.join(" ") }, properties);
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}

function duration(seconds) {
  if (seconds < 60) return seconds.toFixed(1) + "s";
  const whole = Math.floor(seconds), two = n => String(Math.floor(n)).padStart(2, "0");
  return whole < 3600 ? `${Math.floor(whole / 60)}m ${two(whole % 60)}s` : `${Math.floor(whole / 3600)}h ${two(whole % 3600 / 60)}m`;
}
const size = bytes => !bytes ? "" : bytes < 1e9 ? Math.round(bytes / 1e6) + " MB" : (bytes / 1e9).toFixed(1) + " GB";
const percent = (part, whole) => (whole ? 100 * part / whole : 0) + "%";
const section = (id, title, ...children) => el("section", { id }, el("h2", {}, title), ...children);
const count = state => report.states[state] ?? 0;

function header() {
  return el("header", {},
    el("h1", {}, "rockbuild report"),
    Object.entries(report.states).map(([state, n]) => el(`span.state.${state}`, {}, `${n} ${state}`)),
    el("span.quiet", {}, new Date(report.started).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })));
}

function figures() {
  const figure = (name, value, detail) => el("div.figure", {}, el("small", {}, name), el("b", {}, value), el("small", {}, detail));
  const largest = report.largest_step;
  return el("div.figures", {},
    figure("Total time", duration(report.seconds), `nodes: ${report.nodes.length}` + (report.jobs ? `, jobs: ${report.jobs}` : "")),
    figure(report.inferred ? "Critical path (inferred)" : "Critical path", duration(report.critical_seconds),
      `${Math.round(100 * report.critical_seconds / report.seconds) || 0}% of the total`),
    largest && figure("Peak memory of one process", size(largest.peak_memory), `${largest.node} ${largest.step}`),
    !report.inferred && figure("Cache hits", `${count("cached")} of ${report.nodes.length - count("up-to-date")} nodes`,
      `${report.cached_compiles} of ${report.compiles} compiles`),
    report.whole_compiles ? figure("GPU compiles not split", `${report.whole_compiles}`, `${report.cached_whole_compiles} from the cache`) : null);
}

function bar(kind, span, title) {
  const flags = (span.critical ? ".critical" : "") + (span.unfinished ? ".unfinished" : "");
  const style = `left:${percent(span.start, report.seconds)};width:${percent(span.seconds, report.seconds)}`;
  return el(`i.fill.${kind}${flags}`, { style, title: `${title}: ${duration(span.seconds)} ${size(span.peak_memory)}` });
}

function timelineRow(node) {
  const bars = node.steps?.map(step => bar(step.exit_code ? "failed" : step.step, step, `${node.node} ${step.step}`));
  return el(node.critical ? "div.row.critical" : "div.row", {},
    el("span.name", { title: [`${node.node}: ${node.state}`, ...node.reasons ?? []].join("\n") }, node.node),
    el("div.track", {}, bars ?? bar(node.state, node, `${node.node} ${node.state}`),
      el("small", { style: `left:${percent(node.start + node.seconds, report.seconds)}` }, node.steps ? duration(node.work_seconds) : node.state)));
}

function timeline() {
  const nodes = report.nodes.filter(node => node.seconds || node.steps).sort((a, b) => a.start - b.start);
  const rows = nodes.map(timelineRow), ticks = el("div.track");
  const chart = el("div.chart", {}, el("div.axis", {}, el("span.name"), ticks), rows);
  const zoomTo = zoom => {
    const least = report.seconds / zoom / Math.max(2, Math.min(innerWidth, 1280) / 110 - 3);
    const tick = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800].find(t => t >= least) ?? Math.ceil(least / 3600) * 3600;
    chart.style = `--zoom:${zoom};--tick:${percent(tick, report.seconds)}`;
    ticks.replaceChildren(...Array.from({ length: report.seconds / tick + 1 }, (_, i) =>
      el("small", { style: `left:${percent(i * tick, report.seconds)}` }, duration(i * tick).replace(/\.0(?=s)| 00.$/, ""))));
  };
  const filter = () => nodes.forEach((node, i) => {
    rows[i].hidden = onlyCritical.checked && !node.critical || !node.node.toLowerCase().includes(search.value.toLowerCase());
  });
  const search = el("input", { type: "search", placeholder: "Filter nodes", ariaLabel: "Filter nodes", oninput: filter });
  const onlyCritical = el("input", { type: "checkbox", onchange: filter });
  const zoom = el("input", { type: "range", min: 0, max: 6, value: 0, oninput: () => zoomTo(2 ** zoom.value) });
  const kinds = new Set(nodes.flatMap(node => node.steps?.map(step => step.exit_code ? "failed" : step.step) ?? node.state));
  zoomTo(1);
  return section("timeline", "Timeline",
    el("div.controls", {},
      el("div.legend", {}, [...kinds].map(kind => el("span", {}, el(`i.fill.${kind}`), kind)),
        el("span", {}, el("i.fill.critical"), "critical path")),
      el("label", {}, onlyCritical, "Critical path only"), el("label", {}, "Zoom", zoom), search),
    el("div.scroll", {}, chart));
}

// The grid spreads the axes that vary over columns, as long as there are few enough, and the rest over rows.
function matrix() {
  const cells = report.cells, mostColumns = 8;
  const key = (cell, axes) => JSON.stringify(axes.map(axis => cell.values?.[axis] ?? "–"));
  const combinations = axes => [...new Set(cells.map(cell => key(cell, axes)))];
  const axes = [...new Set(cells.flatMap(cell => Object.keys(cell.values ?? {})))].filter(axis => combinations([axis]).length > 1);
  const changes = axis => cells.filter((cell, i) => i > 0 && key(cell, [axis]) != key(cells[i - 1], [axis])).length;
  axes.sort((a, b) => changes(a) - changes(b)); // the order in which the matrix was written
  const across = [];
  for (const axis of axes.slice(1).reverse()) if (combinations([axis, ...across]).length <= mostColumns) across.unshift(axis);
  const down = axes.filter(axis => !across.includes(axis)), columns = combinations(across);
  const placed = Map.groupBy(cells, cell => key(cell, down) + key(cell, across));
  const tile = cell => el(`a.state.${cell.state}`, {
    title: `${cell.name}: ${cell.state}`,
    ...cell.failed && { href: "#" + failureID(cell.failed), onclick: () => { document.getElementById(failureID(cell.failed)).open = true; } },
  }, cell.state == "built" ? "✓ " + duration(cell.seconds) : cell.state);
  return section("matrix", `Matrix of ${cells.length} cells`, el("div.scroll", {}, el("table", {},
    el("thead", {},
      across.map((axis, i) => el("tr", {}, el("th.across", { colSpan: down.length }, axis), columns.map(column => el("td", {}, JSON.parse(column)[i])))),
      el("tr", {}, down.map(axis => el("th", {}, axis)))),
    el("tbody", {}, combinations(down).map(row => el("tr", {}, JSON.parse(row).map(value => el("th", {}, value)),
      columns.map(column => el("td", {}, placed.get(row + column)?.map(tile)))))))));
}

const failureID = node => "failure-" + encodeURIComponent(node);

function failures() {
  const cutShort = node => {
    const step = node.steps?.find(step => step.unfinished);
    return step && { message: `${step.step} did not finish`, log: step.log };
  };
  const failed = report.nodes.map(node => [node.node, node.failure ?? cutShort(node)]).filter(([, failure]) => failure);
  return failed.length > 0 && section("failures", "Failures", failed.map(([node, failure], i) => {
    const log = report.logs[failure.log], text = el("pre", {}, log?.text);
    const cells = report.cells?.filter(cell => cell.failed == node).map(cell => cell.name).join("; ");
    return el("details", { id: failureID(node), open: i < 2 },
      el("summary", {}, el("b", {}, node), ": " + failure.message),
      cells && el("p.quiet", {}, "Cells: " + cells),
      failure.excerpt && el("pre", {}, failure.excerpt.join("\n")),
      failure.hint && el("p", {}, failure.hint),
      log && el("details", { open: !failure.excerpt, ontoggle: () => { text.scrollTop = text.scrollHeight; } },
        el("summary.quiet", {}, (log.whole ? "All of " : "The end of ") + failure.log), text));
  }));
}

// list shows items by time. describe gives an item's name, its detail and its colour.
function list(id, title, items, describe) {
  if (!items) return;
  const longest = Math.max(...items.map(item => item.seconds)), memory = items.some(item => item.peak_memory);
  return section(id, title, el("div.scroll", {}, el("table.list", {}, items.map(item => {
    const [name, detail, kind] = describe(item);
    return el("tr", {},
      el("td", {}, name + " ", el("span.quiet", {}, detail)),
      memory && el("td.quiet", { title: "Peak memory" }, size(item.peak_memory)),
      el("td", {}, duration(item.seconds), el("span.meter", {}, el(`i.fill.${kind}`, { style: `width:${percent(item.seconds, longest)}` }))));
  }))));
}

document.body.append(...[
  header(),
  ...(report.notes ?? []).map(note => el("p.note", {}, note)),
  figures(),
  report.cells && matrix(),
  failures(),
  timeline(),
  el("div.columns", {},
    list("steps", "Slowest steps", report.slowest_steps, step => [step.node, step.step, step.step]),
    list("sources", report.inferred ? "Slowest source files (at least this long)" : "Slowest source files", report.slowest_sources,
      source => [source.source, source.node, "build"])),
  list("critical", "Critical path", report.critical_path,
    link => [link.node, link.steps?.map(step => `${step.step} ${duration(step.seconds)}`).join(" · ") ?? "no step ran", "other"]),
].filter(Boolean));
