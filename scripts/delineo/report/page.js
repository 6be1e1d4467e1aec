"use strict";
const PAGE_SIZE = 48, CARD_VALUE_COUNT = 3, HISTOGRAM_COUNT = 4, MAX_BIN_COUNT = 24;
const STATUSES = ["failed", "review", "ok"], DECISIONS = ["accepted", "corrected", "rejected"];
const $ = selector => document.querySelector(selector);
const [{fields, labels, settings, pictures, legend, table}, ...records] = JSON.parse($("#data").textContent);
const rows = records.map(([values, ...cells]) => {
  const row = Object.fromEntries(fields.map((field, index) => [field, cells[index]]));
  const decision = DECISIONS.includes(row.decision) ? row.decision : null;
  // A decision replaces the automatic status in the badge, the counts and the filter.
  return {...row, values, decision, state: decision ?? row.status, message: row.message ?? "", doubt: row.doubt ?? 1};
});
const multiFrameImages = new Set(rows.filter(row => row.frame > 0).map(row => row.image));
const numericColumns = labels.map((_, column) => column).filter(column =>
  rows.some(row => row.values[column] !== "") && rows.every(row => Number.isFinite(+row.values[column])));
const collator = new Intl.Collator(undefined, {numeric: true});
let filteredRows = [], pageStart = 0, dialogIndex = 0;

// Strings enter the page only as text nodes, so a file name cannot become markup.
function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function createCard(row, onclick, {brief}) {
  const name = row.image + (multiFrameImages.has(row.image) && row.frame !== null ? `, frame ${row.frame}` : "");
  const layers = row.stem === null ? ["No result"] : pictures.map((pattern, layer) => createElement("img", {
    loading: "lazy", alt: layer ? "" : name, className: layer ? "overlay" : "image",
    src: pattern.replace("{}", () => row.stem.split("/").map(encodeURIComponent).join("/")),
  }));
  const measurements = labels.map((_, column) => column).filter(column => row.values[column] !== "")
    .filter((column, rank) => !brief || rank < CARD_VALUE_COUNT || String(column) === $("#sort").value)
    .flatMap(column => [createElement("dt", {}, labels[column]),
      createElement("dd", {className: row.values[column].includes(" ") ? "sentence" : ""}, row.values[column])]);
  const decision = row.decision ? [row.decision, row.reviewer && `by ${row.reviewer}`, row.decided_at && `on ${new Date(row.decided_at).toLocaleString()}`] : [];
  return createElement("article", {className: row.state},
    createElement("button", {className: "preview", onclick}, ...layers),
    createElement("div", {className: "text"},
      createElement("div", {}, createElement("span", {className: "status"}, row.state), createElement("h2", {}, name)),
      createElement("p", {className: "decision"}, decision.filter(Boolean).join(" ")),
      createElement("p", {className: "message"}, row.message), createElement("dl", {}, ...measurements)));
}

function createHistogram(column) {
  const values = rows.filter(row => !["failed", "rejected"].includes(row.state) && row.values[column] !== "")
    .map(row => row.values[column]).sort((a, b) => a - b);
  if (!values.length) return "";
  const minimum = +values[0], range = values.at(-1) - minimum;
  const binCount = Math.min(Math.ceil(2 * Math.sqrt(values.length)), MAX_BIN_COUNT, new Set(values).size + 2);
  const counts = Array(binCount).fill(0);
  for (const value of values) counts[Math.min(Math.floor((range ? (value - minimum) / range : 0.5) * binCount), binCount - 1)]++;
  const formatQuantile = fraction => {
    const position = fraction * (values.length - 1), lower = values[Math.floor(position)];
    const quantile = +lower + (values[Math.ceil(position)] - lower) * (position % 1);
    return +quantile.toFixed(lower.split(".")[1]?.length ?? 1);
  };
  const bars = counts.map(count => createElement("div", {title: count, style: `height: ${100 * count / Math.max(...counts)}%`}));
  return createElement("figure", {},
    createElement("figcaption", {}, labels[column], createElement("small", {},
      `n = ${values.length}, median ${formatQuantile(0.5)}, quartiles ${formatQuantile(0.25)} to ${formatQuantile(0.75)}`)),
    createElement("div", {className: "bars"}, ...bars),
    createElement("div", {className: "axis"}, createElement("span", {}, values[0]), createElement("span", {}, values.at(-1))));
}

function renderSummary() {
  const counts = [...STATUSES, ...DECISIONS].map(state => [state, rows.filter(row => row.state === state).length])
    .filter(([state, count]) => count || STATUSES.includes(state));
  $("#counts").append(...[["images", rows.length], ...counts].map(([state, count]) =>
    createElement("li", {}, createElement("strong", {}, count), state)));
  $("#status").append(new Option(`all (${rows.length})`, ""), ...counts.map(([state, count]) => new Option(`${state} (${count})`, state)));
  $("#histograms").append(...numericColumns.slice(0, HISTOGRAM_COUNT).map(createHistogram));
  $("details").hidden = numericColumns.length <= HISTOGRAM_COUNT;
  $("details").ontoggle = () => $("details div").replaceChildren(...numericColumns.slice(HISTOGRAM_COUNT).map(createHistogram));
}

function openDialog(index) {
  dialogIndex = Math.max(0, Math.min(index, filteredRows.length - 1));
  $("dialog").replaceChildren(createCard(filteredRows[dialogIndex], () => $("dialog").close(), {brief: false}));
  if (!$("dialog").open) $("dialog").showModal();
}

function renderPage(start) {
  pageStart = start;
  const page = filteredRows.slice(start, start + PAGE_SIZE);
  $("main").replaceChildren(...page.map((row, index) => createCard(row, () => openDialog(start + index), {brief: true})));
  $("#range").textContent = page.length ? `${start + 1}–${start + page.length} of ${filteredRows.length}` : "Nothing matches";
  $("#previous").disabled = start === 0;
  $("#next").disabled = start + PAGE_SIZE >= filteredRows.length;
  scrollTo(0, Math.min(scrollY, $("#summary").offsetTop + $("#summary").offsetHeight));
}

function applyFilters() {
  const query = $("#search").value.toLowerCase(), state = $("#status").value, key = $("#sort").value;
  const sign = $("#reverse").checked ? -1 : 1, states = [...STATUSES, ...DECISIONS];
  const compareRows = {
    doubt: (a, b) => sign * (states.indexOf(a.state) - states.indexOf(b.state) || b.doubt - a.doubt),
    name: (a, b) => sign * (collator.compare(a.image, b.image) || a.frame - b.frame),
  }[key] ?? ((a, b) => (a.values[key] === "") - (b.values[key] === "") || sign * (a.values[key] - b.values[key]));
  filteredRows = rows.filter(row => (!state || row.state === state) && `${row.image}\n${row.message}`.toLowerCase().includes(query));
  filteredRows.sort(compareRows);
  renderPage(0);
}

document.title = $("h1").textContent = `Delineo report: ${settings.task}`;
$("#about").textContent = `Version ${settings.version}, model ${settings.model_sha256.slice(0, 12)}.`;
Object.assign($("#table"), {href: encodeURIComponent(table), textContent: table});
$("#legend").append(...legend.map(([name, colour]) => createElement("li", {style: `--colour: ${colour}`}, name)));
$("#sort").append(...numericColumns.map(column => new Option(labels[column], column)));
$("form").onsubmit = event => event.preventDefault();
$("form").oninput = event => event.target.id === "outlines" || applyFilters();
$("#previous").onclick = () => renderPage(pageStart - PAGE_SIZE);
$("#next").onclick = () => renderPage(pageStart + PAGE_SIZE);
document.onkeydown = ({key, target}) => {
  if (key.toLowerCase() === "o" && !target.matches("#search, select")) $("#outlines").click();
  if ($("dialog").open && ["ArrowLeft", "ArrowRight"].includes(key)) openDialog(dialogIndex + (key === "ArrowLeft" ? -1 : 1));
};
renderSummary();
applyFilters();
