// Handles on an ellipse: the four ends of its axes, and its centre.

import {replaceClass} from "../frame.js";
import {computeDistance, getEllipseHandles, subtractPoints, translatePoint} from "../geometry.js";
import {drawHandle} from "../renderer.js";

const CENTRE_INDEX = 4, MIN_SEMI_AXIS = 1, DEFAULT_AXIS_RATIO = 0.8;

const getEllipse = ({frame, activeClass}) => frame.annotation.ellipses[activeClass.name]?.[0];
const replaceEllipses = ({frame, activeClass}, ellipses) => replaceClass(frame.annotation, "ellipses", activeClass.name, ellipses);

function findHandleIndex(editor, point) {
  const ellipse = getEllipse(editor);
  return ellipse && point ? getEllipseHandles(ellipse).findIndex(handle => computeDistance(handle, point) <= editor.hitRadius) : -1;
}

/** The ellipse whose axis `handleIndex` runs from `anchor` to `point`, with the other semi-axis `otherSemiAxis`. */
function createEllipseFromAxis(anchor, point, handleIndex, otherSemiAxis) {
  const axis = subtractPoints(point, anchor), [x, y] = translatePoint(anchor, axis, 0.5);
  const semiAxis = Math.max(Math.hypot(...axis) / 2, MIN_SEMI_AXIS), other = otherSemiAxis ?? DEFAULT_AXIS_RATIO * semiAxis;
  const [a, b] = handleIndex % 2 ? [other, semiAxis] : [semiAxis, other];
  return {x, y, a, b, angle: Math.atan2(axis[1], axis[0]) - handleIndex * Math.PI / 2};
}

export const ellipseTool = {
  label: "Ellipse",
  key: "v",
  hint: "Drag a handle to move that end of an axis, or the centre to move the ellipse. Right-click a handle to delete it. Without an ellipse, drag along the long axis.",
  cursor: "default",
  supportsClass: ({editor}) => editor === "ellipse",

  startGesture(editor, start) {
    const ellipse = getEllipse(editor), index = findHandleIndex(editor, start);
    const previewEllipse = edited => editor.frame.preview(replaceEllipses(editor, [edited]));
    if (!ellipse) {
      return {move: point => computeDistance(start, point) > editor.hitRadius && previewEllipse(createEllipseFromAxis(start, point, 0))};
    }
    if (index < 0) return null;
    const handles = getEllipseHandles(ellipse);
    return {
      move(point) {
        const handle = translatePoint(handles[index], subtractPoints(point, start));
        previewEllipse(index === CENTRE_INDEX
          ? {...ellipse, x: handle[0], y: handle[1]}
          : createEllipseFromAxis(handles[(index + 2) % 4], handle, index, index % 2 ? ellipse.a : ellipse.b));
      },
    };
  },

  deleteTarget(editor) {
    if (findHandleIndex(editor, editor.pointer) >= 0) editor.frame.applyEdit(replaceEllipses(editor, []));
  },

  drawControls(context, editor) {
    const ellipse = getEllipse(editor), hoveredIndex = findHandleIndex(editor, editor.pointer);
    if (!ellipse) return;
    getEllipseHandles(ellipse).forEach((handle, index) =>
      drawHandle(context, editor.viewport, handle, index === hoveredIndex ? 7 : 5, index === hoveredIndex ? "#fff" : editor.activeClass.colour));
  },
};
