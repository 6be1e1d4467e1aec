// Positioning a landmark, which is stored as a closed contour around it.

import {computeDistance, computeMeanPoint, getEllipsePoint, subtractPoints, translatePoint} from "../geometry.js";
import {getContours, replaceContours} from "./contour.js";

const VERTEX_COUNT = 32, DEFAULT_RADIUS_OVER_WIDTH = 0.05;

/** A circle about the origin, as large as the main structure if that has a contour. */
function createMarker({frame, run}) {
  const [main] = getContours(frame, run.classes[0]);
  const radius = main ? computeDistance(main[0], computeMeanPoint(main)) : DEFAULT_RADIUS_OVER_WIDTH * frame.bitmap.width;
  return Array.from({length: VERTEX_COUNT}, (_, index) =>
    getEllipsePoint({x: 0, y: 0, a: radius, b: radius, angle: 0}, 2 * Math.PI * index / VERTEX_COUNT));
}

export const pointTool = {
  label: "Landmark",
  key: "l",
  hint: "Click or drag to position the landmark. Right-click removes it.",
  supportsClass: ({editor}) => editor === "point",

  startGesture(editor, start) {
    const {frame, activeClass} = editor, marker = getContours(frame, activeClass)[0] ?? createMarker(editor);
    const move = point => {
      const offset = subtractPoints(point, computeMeanPoint(marker));
      frame.preview(replaceContours(frame, activeClass, [marker.map(vertex => translatePoint(vertex, offset))]));
    };
    move(start);
    return {move};
  },

  deleteTarget({frame, activeClass}) {
    if (getContours(frame, activeClass).length) frame.applyEdit(replaceContours(frame, activeClass, []));
  },
};
