// The frame cache, prefetching, and the saving of decisions. A frame with unsaved work is never evicted, and its
// edits are mirrored in sessionStorage, so they survive a reload.

import {getJson, postJson} from "./api.js";
import {Frame} from "./frame.js";

const CACHE_SIZE = 8, HTTP_CONFLICT = 409;

export class Store extends EventTarget {
  /** stem → {decision, annotation, error, serverState} of a save that failed. */
  failures = new Map();
  /** stem → {promise, annotation} of the last queued save. */
  pendingSaves = new Map();
  #requests = new Map();
  #frames = new Map();
  #prefetchStems = [];
  #isPrefetching = false;
  #draftPrefix;

  constructor(runId, summaries) {
    super();
    this.#draftPrefix = `${runId}:`;
    this.summaries = new Map(summaries.map(summary => [summary.stem, summary]));
  }

  get unsavedCount() {
    return [...this.#frames.keys()].filter(stem => this.#hasUnsavedWork(stem)).length;
  }

  getFrame(stem) {
    return this.#frames.get(stem);
  }

  /** The word on a frame's badge. */
  getState(stem) {
    if (this.pendingSaves.has(stem)) return "saving";
    if (this.failures.has(stem)) return "unsaved";
    if (this.getFrame(stem)?.isEdited) return "edited";
    const {decision, status} = this.summaries.get(stem);
    return decision === "automatic" ? status : decision;
  }

  loadFrame(stem) {
    const request = this.#requests.get(stem) ?? Frame.load(stem).then(frame => this.#registerFrame(frame), error => {
      this.#requests.delete(stem);
      throw error;
    });
    this.#requests.delete(stem);  // The map is in least-recently-used order.
    this.#requests.set(stem, request);
    return request;
  }

  /** Load `stems` one at a time, in place of any earlier list, and evict the least recently used frames. */
  async prefetchFrames(currentStem, stems) {
    const retained = new Set([currentStem, ...stems]);
    for (const stem of [...this.#requests.keys()].slice(0, -CACHE_SIZE)) if (!retained.has(stem)) this.#evictFrame(stem);
    this.#prefetchStems = stems;
    if (this.#isPrefetching) return;
    this.#isPrefetching = true;
    // An error is reported when the frame is opened.
    while (this.#prefetchStems.length) await this.loadFrame(this.#prefetchStems.shift()).catch(() => {});
    this.#isPrefetching = false;
  }

  /** Queue a decision behind the frame's earlier ones. "accepted" is sent as "corrected" if the frame is edited. */
  saveDecision(frame, decision) {
    const {stem, annotation} = frame, previous = this.pendingSaves.get(stem)?.promise ?? Promise.resolve();
    const promise = previous.then(() => this.#sendDecision(frame, decision, annotation)).then(() => {
      if (this.pendingSaves.get(stem).promise === promise) this.pendingSaves.delete(stem);
      this.#notify();
    });
    this.pendingSaves.set(stem, {promise, annotation});
    this.#notify();
  }

  /** Save `frame` as corrected if it has edits that were not submitted yet, and return whether it had. */
  saveEdits(frame) {
    const lastSave = this.pendingSaves.get(frame.stem) ?? this.failures.get(frame.stem);
    const hasEdits = frame.annotation !== (lastSave?.annotation ?? frame.savedAnnotation);
    if (hasEdits) this.saveDecision(frame, "accepted");
    return hasEdits;
  }

  /** Repeat a failed save. After a conflict, this overrides the revision that the alert showed. */
  retrySave(stem) {
    const frame = this.getFrame(stem), {decision, serverState} = this.failures.get(stem);
    if (serverState) frame.revision = serverState.summary.revision;
    this.saveDecision(frame, decision);
  }

  /** Abandon a failed save in favour of the stored state. The abandoned annotation stays in the undo history. */
  discardSave(stem) {
    const frame = this.getFrame(stem), {serverState} = this.failures.get(stem);
    this.failures.delete(stem);
    frame.adoptState(serverState ?? frame.state, frame.annotation);
    this.#updateSummary(frame.state.summary);
    this.#writeDraft(frame);
  }

  /** Fetch the decisions of other tabs, and evict the frames that they made stale. */
  async refreshSummaries() {
    for (const summary of await getJson("frames")) {
      this.#updateSummary(summary);
      if (this.getFrame(summary.stem)?.revision < summary.revision) this.#evictFrame(summary.stem);
    }
    this.#notify();
  }

  /** The stems whose edits were unsaved when this tab was reloaded. */
  listDraftStems() {
    return Object.keys(sessionStorage).filter(key => key.startsWith(this.#draftPrefix))
      .map(key => key.slice(this.#draftPrefix.length)).filter(stem => this.summaries.has(stem));
  }

  async #sendDecision(frame, requested, annotation) {
    const {stem, revision} = frame, isCorrection = requested === "accepted" && annotation !== frame.savedAnnotation;
    const body = isCorrection ? {decision: "corrected", revision, annotation} : {decision: requested, revision};
    try {
      frame.adoptState(await postJson("decision", stem, body), annotation, {isStoredAsSubmitted: isCorrection});
      this.failures.delete(stem);
      this.#updateSummary(frame.state.summary);
      this.#writeDraft(frame);
    } catch (error) {
      const serverState = error.status === HTTP_CONFLICT ? await getJson("frame", {stem}).catch(() => null) : null;
      this.failures.set(stem, {decision: requested, annotation, error, serverState});
    }
  }

  #registerFrame(frame) {
    this.#frames.set(frame.stem, frame);
    this.#updateSummary(frame.state.summary);
    const draft = JSON.parse(sessionStorage.getItem(this.#draftPrefix + frame.stem));
    if (draft && frame.bitmap) {
      frame.revision = draft.revision;
      frame.applyEdit(draft.annotation);
    }
    frame.addEventListener("change", () => this.#notify());
    frame.addEventListener("commit", () => this.#writeDraft(frame));
    return frame;
  }

  #writeDraft(frame) {
    const key = this.#draftPrefix + frame.stem;
    sessionStorage.removeItem(key);
    try {
      if (frame.isEdited) sessionStorage.setItem(key, JSON.stringify({revision: frame.revision, annotation: frame.annotation}));
    } catch {
      // The storage quota is exceeded. The edits stay in memory, and unloading the page asks for confirmation.
    }
    this.#notify();
  }

  #updateSummary(summary) {
    const known = this.summaries.get(summary.stem);
    if (known && known.revision <= summary.revision) Object.assign(known, summary);
  }

  #hasUnsavedWork(stem) {
    return this.pendingSaves.has(stem) || this.failures.has(stem) || this.getFrame(stem).isEdited;
  }

  #evictFrame(stem) {
    if (!this.#frames.has(stem) || this.#hasUnsavedWork(stem)) return;
    this.#frames.delete(stem);
    this.#requests.delete(stem);
  }

  #notify() {
    this.dispatchEvent(new Event("change"));
  }
}
