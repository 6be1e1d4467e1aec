// Binds commands to buttons and keys, and the sliders and the class list to the editor.

import {$, createElement} from "./dom.js";

const KEY_SYMBOLS = {ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc"};

const createKeyLabel = key => createElement("kbd", {}, KEY_SYMBOLS[key] ?? key.replace(/\b[a-z]$/, letter => letter.toUpperCase()));

/** The names under which `event` may be bound, best match first. A symbol matches whether or not it needs Shift. */
function listKeyNames({key, code, ctrlKey, metaKey, altKey, shiftKey}) {
  const control = (ctrlKey || metaKey) && !altKey ? "Ctrl+" : "", prefix = control + (shiftKey ? "Shift+" : "");
  if (altKey && /^(\w|Arrow\w+)$/.test(key)) return [];
  if (/^\w+$/.test(key)) return [prefix + (key.length === 1 ? key.toLowerCase() : key)];
  return [control + key, prefix + code.replace("Digit", "")];
}

export class Controls {
  #editor;
  #buttons = new Map();
  #classRows = new Map();

  constructor(editor, commands) {
    this.#editor = editor;
    for (const command of commands) {
      $("#help dl").append(createElement("div", {},
        createElement("dt", {}, command.label), createElement("dd", {}, ...command.keys.slice(0, 2).map(createKeyLabel))));
      if (!command.group) continue;
      const button = createElement("button", {id: command.id ?? "", onclick: event => this.#runCommand(command, event)},
        command.label, createKeyLabel(command.keys[0]));
      $(`[data-commands=${command.group}]`).append(button);
      this.#buttons.set(command, button);
    }
    editor.run.classes.forEach((classInfo, index) => this.#addClassRow(classInfo, index));
    $("#size").oninput = ({target}) => editor.tool.size && (editor.tool.size = target.valueAsNumber);
    $("#brightness").oninput = $("#contrast").oninput = () =>
      ($("#image").style.filter = `brightness(${$("#brightness").value}) contrast(${$("#contrast").value})`);
    // A clicked control gives up the focus, so that Enter, Space and the arrow keys keep their meaning.
    addEventListener("click", ({detail, target}) => detail && target.closest("button, input:not(#search)")?.blur());
    addEventListener("keydown", event => this.#onKeyDown(event, commands));
    addEventListener("keyup", ({key}) => key === " " && this.#setPanKey(false));
    addEventListener("blur", () => this.#setPanKey(false));
  }

  render() {
    const {tool, activeClass, classes, hiddenClasses, canEdit, frame} = this.#editor;
    for (const [command, button] of this.#buttons) {
      button.disabled = !this.#isEnabled(command);
      button.ariaPressed = command.isPressed?.() ?? null;
      button.firstChild.data = command.getLabel?.() ?? command.label;
    }
    for (const [classInfo, {checkbox, button}] of this.#classRows) {
      checkbox.parentElement.hidden = !classes.includes(classInfo);
      checkbox.checked = !hiddenClasses.has(classInfo.name);
      button.ariaPressed = classInfo === activeClass;
    }
    $("#size-control").style.visibility = tool.size ? "visible" : "hidden";
    if (tool.size) $("#size").value = tool.size;
    $("#hint").textContent = canEdit ? tool.hint : frame?.bitmap ? `Show the class ${activeClass.name} to edit it.` : "";
  }

  #addClassRow(classInfo, index) {
    const editor = this.#editor;
    const checkbox = createElement("input", {type: "checkbox", ariaLabel: `Show ${classInfo.name}`, onchange: () => editor.toggleClass(classInfo)});
    const button = createElement("button", {onclick: () => editor.selectClass(classInfo)}, classInfo.name, index < 9 ? createKeyLabel(`${index + 1}`) : "");
    button.style.setProperty("--colour", classInfo.colour);
    $("#classes").append(createElement("li", {}, checkbox, button));
    this.#classRows.set(classInfo, {checkbox, button});
  }

  #isEnabled(command) {
    return !command.isEnabled || Boolean(command.isEnabled());
  }

  #runCommand(command, event) {
    this.#editor.endGesture();
    if (this.#isEnabled(command)) command.run(event);
    this.#editor.notify();
  }

  #onKeyDown(event, commands) {
    const {key, target} = event;
    if (target.matches("#search") && ["Enter", "Escape"].includes(key)) return target.blur();
    const isNativeKey = target.matches("button, input") && /^(Enter| |Arrow\w+)$/.test(key);
    if (isNativeKey || target.matches("#search, select") || $("#help").open) return;
    if (key === " ") {
      event.preventDefault();
      return this.#setPanKey(true);
    }
    const command = listKeyNames(event).map(name => commands.find(({keys}) => keys.includes(name))).find(Boolean);
    if (!command) return;
    event.preventDefault();
    // A held key must not decide frames that were never seen.
    if (!event.repeat || command.repeats) this.#runCommand(command, event);
  }

  #setPanKey(isDown) {
    this.#editor.isPanKeyDown = isDown;
    this.#editor.scheduleRender();
  }
}
