// Starts the page, and connects the store, the queue and the editor.

import {getJson} from "./api.js";
import {createCommands} from "./commands.js";
import {Controls} from "./controls.js";
import {$, showToast} from "./dom.js";
import {Editor} from "./editor.js";
import {renderAlerts, renderDetails, renderProgress} from "./panels.js";
import {Queue} from "./queue.js";
import {Store} from "./store.js";
import {brushTool, eraserTool} from "./tools/brush.js";
import {contourTool} from "./tools/contour.js";
import {ellipseTool} from "./tools/ellipse.js";
import {panTool} from "./tools/pan.js";
import {pointTool} from "./tools/point.js";
import {polygonTool} from "./tools/polygon.js";
import {relabelTool} from "./tools/relabel.js";
import {snakeTool, switchTool} from "./tools/server.js";

// A class's default tool is the first that supports it.
const TOOLS = [ellipseTool, contourTool, polygonTool, snakeTool, relabelTool, pointTool, panTool, brushTool, eraserTool, switchTool];
const PREFETCH_OFFSETS = [1, 2, 3, -1];

function startReview(run, summaries) {
  const store = new Store(run.id, summaries), queue = new Queue(store, openFrame);
  const editor = new Editor(run, TOOLS);
  const controls = new Controls(editor, createCommands(editor, {decideFrame, openNeighbour, saveEdits}));

  function renderPage() {
    renderProgress(store);
    renderDetails(store, queue.currentStem, editor.frame, run.labels);
    renderAlerts(store, openFrame);
    queue.render();
    controls.render();
    editor.scheduleRender();
  }

  function saveEdits() {
    editor.endGesture();
    const {frame} = editor;
    if (frame && store.saveEdits(frame)) showToast(`Saving your correction of ${frame.state.summary.name}.`);
  }

  async function openFrame(stem) {
    if (stem !== editor.frame?.stem) saveEdits();
    queue.selectStem(stem);
    editor.showFrame(store.getFrame(stem) ?? null);
    $("#placeholder").textContent = stem === null ? "No image matches the filter." : "Loading…";
    if (stem === null) return;
    const frame = await store.loadFrame(stem).catch(error => error);
    if (queue.currentStem !== stem) return;
    const hasFailed = frame instanceof Error;
    $("#placeholder").textContent = hasFailed ? frame.message : frame.bitmap ? "" : "This image has no result.";
    if (!hasFailed && editor.frame !== frame) editor.showFrame(frame);
    store.prefetchFrames(stem, PREFETCH_OFFSETS.map(offset => queue.getNeighbour(offset)).filter(Boolean));
  }

  function openNeighbour(offset) {
    const stem = queue.getNeighbour(offset);
    if (stem !== undefined) return openFrame(stem);
    saveEdits();
    showToast(`This is the ${offset > 0 ? "last" : "first"} image of the list.`);
  }

  function decideFrame(decision) {
    store.saveDecision(editor.frame, decision);
    if (decision !== "automatic") openNeighbour(1);
  }

  async function refreshFromServer() {
    await store.refreshSummaries();
    const stem = queue.currentStem;
    if (stem !== null && store.getFrame(stem) !== editor.frame) await openFrame(stem);
  }

  store.addEventListener("change", renderPage);
  editor.addEventListener("change", renderPage);
  onfocus = () => refreshFromServer().catch(error => showToast(error.message));
  onbeforeunload = event => {
    if (store.unsavedCount) event.preventDefault();
  };
  // A new fragment carries the token of a restarted server.
  onhashchange = () => store.failures.forEach(({serverState}, stem) => serverState || store.retrySave(stem));

  document.title = `Delineo review: ${run.name}`;
  $("#run").textContent = `${run.name} · ${run.task} · reviewer ${run.reviewer}`;
  const draftStems = store.listDraftStems();
  openFrame(draftStems[0] ?? queue.stems[0] ?? null);
  for (const stem of draftStems) store.loadFrame(stem).then(renderPage, error => showToast(error.message));
  if (draftStems.length) showToast("Your unsaved edits were restored.");
}

Promise.all([getJson("run"), getJson("frames")]).then(responses => startReview(...responses), error => {
  $("#placeholder").textContent = error.message;
  onhashchange = () => location.reload();
});
