// Click tools whose result the server computes: a snake from a point, and the artery or vein label of a segment.

import {postJson} from "../api.js";
import {showToast} from "../dom.js";
import {replaceClass} from "../frame.js";
import {addContour} from "./contour.js";

/** `requestEdit(editor, point)` resolves to the edited annotation. */
function createServerTool(properties, requestEdit) {
  const applyEdit = async (editor, point) => {
    const {frame} = editor, initialAnnotation = frame.annotation;
    tool.cursor = "progress";
    try {
      const annotation = await requestEdit(editor, point);
      if (editor.frame === frame && frame.annotation === initialAnnotation) frame.applyEdit(annotation);
      else showToast(`${tool.label} was cancelled, because the image or its outlines changed meanwhile.`);
    } catch (error) {
      showToast(error.message);
    }
    tool.cursor = null;
    editor.notify();
  };
  const tool = {...properties, startGesture: (editor, point) => ({end: () => tool.cursor || applyEdit(editor, point)})};
  return tool;
}

export const snakeTool = createServerTool({
  label: "Snake",
  key: "s",
  hint: "Click inside a missed structure to start a snake there.",
  supportsClass: ({has_snake}) => has_snake,
}, async ({frame, activeClass}, [x, y]) => {
  const {name} = activeClass, {ellipses, contours} = await postJson("snake", frame.stem, {x, y, class_name: name});
  return ellipses[name] ? replaceClass(frame.annotation, "ellipses", name, ellipses[name]) : addContour(frame, activeClass, contours[name][0]);
});

export const switchTool = createServerTool({
  label: "Artery ↔ vein",
  key: "w",
  hint: "Click a segment to switch it between artery and vein. An unclassified segment becomes an artery.",
  supportsClass: ({editor}, {run}) => editor === "brush" && run.can_switch_segments,
}, async ({frame: {stem, annotation}, hitRadius}, [x, y]) => {
  const masks = await postJson("switch", stem, {x, y, radius: hitRadius, masks: annotation.masks});
  return {...annotation, masks: {...annotation.masks, ...masks}};
});
