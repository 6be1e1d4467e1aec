// One loaded frame: its image, its annotation with an undo history, and its measurements.
// An annotation is {ellipses, contours, masks}, each keyed by class. Annotations are immutable and compared by identity.

import {getBitmap, getJson, postJson} from "./api.js";
import {showToast} from "./dom.js";

export class Frame extends EventTarget {
  undoStack = [];
  redoStack = [];
  isMeasuring = false;
  #liveMeasurements = null;

  static async load(stem) {
    const state = await getJson("frame", {stem});
    return new Frame(state, state.annotation && await getBitmap(stem));
  }

  constructor(state, bitmap) {
    super();
    this.stem = state.summary.stem;
    this.bitmap = bitmap;
    this.state = state;
    this.revision = state.summary.revision;
    this.annotation = this.savedAnnotation = state.annotation;
  }

  get isEdited() {
    return this.annotation !== this.savedAnnotation;
  }

  get measurements() {
    return this.isEdited && this.#liveMeasurements || this.state.measurements;
  }

  /** Show `annotation` without a history entry, as during a drag. */
  preview(annotation) {
    this.annotation = annotation;
    this.#measure();
    this.dispatchEvent(new Event("change"));
  }

  /** Record the current annotation as one undoable edit of `previous`. */
  commit(previous) {
    if (previous === this.annotation) return;
    this.undoStack.push(previous);
    this.redoStack = [];
    this.dispatchEvent(new Event("commit"));
  }

  applyEdit(annotation) {
    const previous = this.annotation;
    this.preview(annotation);
    this.commit(previous);
  }

  undoEdit() {
    this.#moveInHistory(this.undoStack, this.redoStack);
  }

  redoEdit() {
    this.#moveInHistory(this.redoStack, this.undoStack);
  }

  /** Adopt the server's `state`. The annotation shown is replaced only if it is still `submitted`, and stays undoable. */
  adoptState(state, submitted, {isStoredAsSubmitted = false} = {}) {
    const isEqual = isStoredAsSubmitted || JSON.stringify(state.annotation) === JSON.stringify(submitted);
    this.state = state;
    this.revision = state.summary.revision;
    this.savedAnnotation = isEqual ? submitted : state.annotation;
    if (this.annotation === submitted) this.applyEdit(this.savedAnnotation);
  }

  #moveInHistory(source, target) {
    if (!source.length) return;
    target.push(this.annotation);
    this.preview(source.pop());
    this.dispatchEvent(new Event("commit"));
  }

  /** Keep one request in flight, and repeat it until the result belongs to the current annotation. */
  async #measure() {
    if (this.isMeasuring) return;
    this.isMeasuring = true;
    for (let measured; this.isEdited && measured !== this.annotation;) {
      measured = this.annotation;
      this.#liveMeasurements = await postJson("measurements", this.stem, measured).catch(error => {
        showToast(error.message);
        return [];
      });
      this.dispatchEvent(new Event("change"));
    }
    this.isMeasuring = false;
    this.dispatchEvent(new Event("change"));
  }
}

/** Copy `annotation` with the value of one class replaced. `kind` is "ellipses", "contours" or "masks". */
export const replaceClass = (annotation, kind, name, value) => ({...annotation, [kind]: {...annotation[kind], [name]: value}});
