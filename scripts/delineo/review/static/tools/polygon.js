// Drawing a new contour, freehand or one click per vertex.

import {computeDistance} from "../geometry.js";
import {drawHandle, tracePolyline} from "../renderer.js";
import {addContour} from "./contour.js";

const MIN_VERTEX_COUNT = 3;
let vertices = [];

export const polygonTool = {
  label: "Draw",
  key: "d",
  hint: "Drag around the structure, or click each point and then the first one again. Esc cancels.",
  supportsClass: ({editor}) => editor === "contours",

  startGesture(editor, start) {
    const isFirstPress = !vertices.length;
    const isClosing = vertices.length >= MIN_VERTEX_COUNT && computeDistance(start, vertices[0]) <= editor.hitRadius;
    if (!isClosing) vertices.push(start);
    return {
      move(point) {
        if (!isClosing && computeDistance(point, vertices.at(-1)) >= editor.hitRadius) vertices.push(point);
      },
      end() {
        if (!isClosing && !(isFirstPress && vertices.length >= MIN_VERTEX_COUNT)) return;
        editor.frame.preview(addContour(editor.frame, editor.activeClass, vertices));
        vertices = [];
      },
    };
  },

  reset() {
    vertices = [];
  },

  drawControls(context, {viewport, pointer, activeClass}) {
    if (!vertices.length) return;
    tracePolyline(context, viewport, pointer ? [...vertices, pointer] : vertices);
    context.strokeStyle = activeClass.colour;
    context.stroke();
    drawHandle(context, viewport, vertices[0], 5, "#fff");
  },
};
