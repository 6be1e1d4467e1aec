// The filtered list of frames in review order. Only the rows in the scroll viewport exist in the DOM.

import {$, createElement} from "./dom.js";

const ROW_HEIGHT = 28;

export class Queue {
  stems = [];
  currentStem = null;
  #store;

  /** `openFrame(stem)` is called on a click, and when a filter excludes the current frame. */
  constructor(store, openFrame) {
    this.#store = store;
    this.#applyFilter();
    $("#list").onscroll = () => this.render();
    new ResizeObserver(() => this.render()).observe($("#list"));
    $("#list").onpointerdown = ({target}) => target.closest("li") && openFrame(target.closest("li").stem);
    $("#search").oninput = $("#filter").oninput = () => {
      this.#applyFilter();
      if (this.stems.includes(this.currentStem)) this.selectStem(this.currentStem);
      else openFrame(this.stems[0] ?? null);
    };
    $("#filter").onchange = () => $("#filter").blur();
  }

  /** The stem `offset` rows from the current one, or undefined past either end. */
  getNeighbour(offset) {
    return this.stems[this.stems.indexOf(this.currentStem) + offset];
  }

  selectStem(stem) {
    this.currentStem = stem;
    const list = $("#list"), top = this.stems.indexOf(stem) * ROW_HEIGHT;
    list.scrollTop = Math.min(Math.max(list.scrollTop, top + 3 * ROW_HEIGHT - list.clientHeight), top - ROW_HEIGHT);
    this.render();
  }

  render() {
    const list = $("#list"), start = Math.floor(list.scrollTop / ROW_HEIGHT);
    const rows = this.stems.slice(start, start + Math.ceil(list.clientHeight / ROW_HEIGHT) + 1).map((stem, offset) => {
      const {name, message} = this.#store.summaries.get(stem), state = this.#store.getState(stem);
      const row = createElement("li", {stem, title: `${name}\n${message}`, ariaCurrent: stem === this.currentStem},
        createElement("span", {}, name), createElement("span", {className: `badge ${state}`}, state));
      Object.assign(row.style, {top: `${(start + offset) * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px`});
      return row;
    });
    $("#list ol").replaceChildren(...rows);
  }

  // A decision does not reapply the filter, so Previous returns to the frame just decided.
  #applyFilter() {
    const query = $("#search").value.toLowerCase(), filter = $("#filter").value;
    this.stems = [...this.#store.summaries.values()]
      .filter(({stem, decision}) => !filter || filter === decision || filter === this.#store.getState(stem))
      .filter(({name, message}) => `${name}\n${message}`.toLowerCase().includes(query))
      .map(summary => summary.stem);
    $("#list ol").style.height = `${this.stems.length * ROW_HEIGHT}px`;
  }
}
