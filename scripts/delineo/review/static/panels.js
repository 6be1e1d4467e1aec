// The read-only panels: progress, the current frame's details and measurements, and alerts about failed saves.

import {$, createElement} from "./dom.js";

const MISSING_INPUT = "The input file has moved or changed, so this is its enlarged preview. Give its new location with --inputs.";
let renderedFailures = [];

function describeDecision({summary, reviewer, decided_at}) {
  if (summary.decision === "automatic") return "";
  return [summary.decision, reviewer && `by ${reviewer}`, decided_at && `on ${new Date(decided_at).toLocaleString([], {dateStyle: "medium", timeStyle: "short"})}`].filter(Boolean).join(" ");
}

export function renderProgress({summaries, pendingSaves, unsavedCount}) {
  let decidedCount = 0, totalCount = 0;
  for (const {decision, status} of summaries.values()) {
    decidedCount += decision !== "automatic";
    totalCount += decision !== "automatic" || status !== "failed";
  }
  Object.assign($("#progress"), {max: totalCount || 1, value: decidedCount});
  $("#progress-text").textContent = `${decidedCount} of ${totalCount} decided`;
  $("#save-state").textContent = pendingSaves.size ? "Saving…" : unsavedCount ? `${unsavedCount} not saved` : "All saved";
}

export function renderDetails(store, stem, frame, labels) {
  const summary = store.summaries.get(stem), state = summary && store.getState(stem);
  Object.assign($("#badge"), {hidden: !summary, className: `badge ${state}`, textContent: state});
  $("#name").textContent = summary?.name ?? "";
  $("#reason").textContent = [summary?.message, frame?.bitmap && !frame.state.has_input && MISSING_INPUT].filter(Boolean).join(" ");
  $("#decided").textContent = frame ? describeDecision(frame.state) : "";

  const values = frame?.measurements ?? [], automaticValues = frame?.state.automatic_measurements ?? [];
  const hasChanges = automaticValues.some((value, index) => value !== values[index]);
  const createRow = (label, value, automaticValue, isChanged) => {
    const isSentence = `${value}${automaticValue}`.includes(" ");
    return createElement("tr", {}, ...isSentence ? [createElement("td", {colSpan: 3}, `${label}: ${value}`)] : [
      createElement("th", {}, label),
      createElement("td", {className: "automatic"}, hasChanges ? automaticValue : ""),
      createElement("td", {className: isChanged ? "changed" : ""}, value),
    ]);
  };
  const rows = labels.flatMap((label, index) => values[index] || automaticValues[index]
    ? [createRow(label, values[index] || "–", automaticValues[index] || "–", values[index] !== automaticValues[index])] : []);
  $("#measurements").ariaBusy = Boolean(frame?.isMeasuring);
  $("#measurements").replaceChildren(hasChanges ? createRow("", "now", "model", false) : "", ...rows);
}

export function renderAlerts(store, openFrame) {
  const failures = [...store.failures.values()];
  // Replacing a button between press and release would swallow the click.
  if (failures.length === renderedFailures.length && failures.every(failure => renderedFailures.includes(failure))) return;
  renderedFailures = failures;
  $("#alerts").replaceChildren(...[...store.failures].map(([stem, {error, serverState}]) => {
    const cause = serverState ? `It was ${describeDecision(serverState) || "reset"} after this tab loaded it.` : error.message;
    const discardSave = () => {
      store.discardSave(stem);
      openFrame(stem);
    };
    return createElement("div", {},
      createElement("span", {}, `${store.summaries.get(stem).name} is not saved. ${cause}`),
      createElement("button", {onclick: () => store.retrySave(stem)}, serverState ? "Save mine" : "Retry"),
      createElement("button", {onclick: discardSave}, "Show the saved one"));
  }));
}
