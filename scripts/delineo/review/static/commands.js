// Every action with its keys. The buttons, the keyboard handler and the help dialog are generated from this table.
// `group` names the container of a command's button. A key is `event.key`, or a digit, after "Ctrl+" and "Shift+".

import {$} from "./dom.js";

const ZOOM_STEP = 1.4, BRIGHTNESS_STEP_COUNT = 2, SIZE_STEP = 1.25;

function setSlider(selector, getValue) {
  $(selector).value = getValue($(selector).valueAsNumber, +$(selector).step);
  $(selector).dispatchEvent(new Event("input"));
}

export function createCommands(editor, {decideFrame, openNeighbour, saveEdits}) {
  const hasFrame = () => Boolean(editor.frame), hasImage = () => Boolean(editor.frame?.bitmap);
  const createToggle = (label, key, property) => ({
    group: "view", label, keys: [key], isPressed: () => editor[property], run: () => (editor[property] = !editor[property]),
  });
  const changeBrightness = sign => setSlider("#brightness", (value, step) => value + sign * BRIGHTNESS_STEP_COUNT * step);
  return [
    {
      group: "decision", id: "accept", label: "Accept", keys: ["a", "Enter"], isEnabled: hasImage, run: () => decideFrame("accepted"),
      getLabel: () => (editor.frame?.isEdited ? "Save correction" : "Accept"),
    },
    {group: "decision", id: "reject", label: "Reject", keys: ["r"], isEnabled: hasImage, run: () => decideFrame("rejected")},
    {
      group: "decision", label: "Reset to automatic", keys: ["u"], run: () => decideFrame("automatic"),
      isEnabled: () => hasFrame() && (editor.frame.isEdited || editor.frame.state.summary.decision !== "automatic"),
    },
    {group: "next", label: "Next", keys: ["ArrowRight", "ArrowDown"], repeats: true, run: () => openNeighbour(1)},
    {group: "previous", label: "Previous", keys: ["ArrowLeft", "ArrowUp"], repeats: true, run: () => openNeighbour(-1)},
    {label: "Save edits and stay", keys: ["Ctrl+s"], isEnabled: hasImage, run: saveEdits},
    {group: "history", label: "Undo", keys: ["Ctrl+z"], repeats: true, isEnabled: () => editor.frame?.undoStack.length, run: () => editor.frame.undoEdit()},
    {group: "history", label: "Redo", keys: ["Ctrl+y", "Ctrl+Shift+z"], repeats: true, isEnabled: () => editor.frame?.redoStack.length, run: () => editor.frame.redoEdit()},
    ...editor.tools.map(tool => ({
      group: "tool", label: tool.label, keys: [tool.key], isEnabled: () => editor.canUseTool(tool),
      isPressed: () => editor.tool === tool, run: () => editor.selectTool(tool),
    })),
    {label: "Delete what is under the pointer", keys: ["Delete", "Backspace", "Shift+Delete", "Shift+Backspace"], run: event => editor.deleteTarget(event)},
    {label: "Cancel drawing", keys: ["Escape"], run: () => editor.tool.reset?.()},
    {label: "Smaller size", keys: ["["], repeats: true, run: () => setSlider("#size", size => Math.floor(size / SIZE_STEP))},
    {label: "Larger size", keys: ["]"], repeats: true, run: () => setSlider("#size", size => Math.ceil(size * SIZE_STEP))},
    ...editor.run.classes.slice(0, 9).flatMap((classInfo, index) => [
      {label: `Edit ${classInfo.name}`, keys: [`${index + 1}`], isEnabled: () => editor.classes.includes(classInfo), run: () => editor.selectClass(classInfo)},
      {label: `Hide or show ${classInfo.name}`, keys: [`Shift+${index + 1}`], run: () => editor.toggleClass(classInfo)},
    ]),
    createToggle("Outlines", "o", "showsOutlines"),
    createToggle("Fill", "f", "isFilled"),
    {
      group: "view", label: "Reset the view", getLabel: () => "Reset", keys: ["0"],
      run() {
        editor.fitImage();
        for (const selector of ["#brightness", "#contrast"]) setSlider(selector, () => 1);
      },
    },
    {label: "Zoom in", keys: ["+", "="], repeats: true, run: () => editor.viewport.zoomBy(ZOOM_STEP)},
    {label: "Zoom out", keys: ["-"], repeats: true, run: () => editor.viewport.zoomBy(1 / ZOOM_STEP)},
    {label: "Brighter", keys: ["."], repeats: true, run: () => changeBrightness(1)},
    {label: "Darker", keys: [","], repeats: true, run: () => changeBrightness(-1)},
    {group: "help", label: "Keys", keys: ["?"], run: () => $("#help").showModal()},
  ];
}
