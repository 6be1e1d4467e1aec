// Dragging, inserting and deleting the vertices of contours.

import {replaceClass} from "../frame.js";
import {computeDistance, computeFalloffWeights, projectOntoSegment, subtractPoints, translatePoint} from "../geometry.js";
import {drawHandle} from "../renderer.js";

const MIN_VERTEX_COUNT = 3, MIN_MARKER_SPACING = 7;

export const getContours = (frame, {name}) => frame.annotation.contours[name] ?? [];
export const replaceContours = (frame, {name}, contours) => replaceClass(frame.annotation, "contours", name, contours);

/** Add `contour` to a class, in place of the existing one if the class has one instance per image. */
export function addContour(frame, classInfo, contour) {
  return replaceContours(frame, classInfo, [...(classInfo.is_single_instance ? [] : getContours(frame, classInfo)), contour]);
}

/** The contour edge nearest to `point` within the hit radius, among the visible classes, or null. */
function findTarget(editor, point) {
  let target = null, minDistance = editor.hitRadius;
  const classes = editor.visibleClasses.filter(classInfo => classInfo.editor === "contours");
  for (const classInfo of point ? [editor.activeClass, ...classes] : []) {
    getContours(editor.frame, classInfo).forEach((contour, contourIndex) => contour.forEach((vertex, edgeIndex) => {
      const nextIndex = (edgeIndex + 1) % contour.length, projection = projectOntoSegment(point, vertex, contour[nextIndex]);
      if (computeDistance(point, projection) >= minDistance) return;
      minDistance = computeDistance(point, projection);
      const vertexIndex = computeDistance(point, vertex) <= computeDistance(point, contour[nextIndex]) ? edgeIndex : nextIndex;
      const isOnVertex = computeDistance(point, contour[vertexIndex]) <= editor.hitRadius;
      target = {classInfo, contour, contourIndex, edgeIndex, vertexIndex, projection, isOnVertex};
    }));
  }
  return target;
}

export const contourTool = {
  label: "Points",
  key: "v",
  hint: "Drag a point; neighbours within Size follow. Click between points, or Ctrl-click, to add one. Right-click deletes one. With Shift, drag or delete the whole contour.",
  cursor: "default",
  size: 40,
  supportsClass: ({editor}) => editor === "contours",

  startGesture(editor, start, {shiftKey, ctrlKey, metaKey}) {
    const target = findTarget(editor, start);
    if (!target) return null;
    const {frame} = editor, {classInfo, contourIndex, edgeIndex} = target, contours = getContours(frame, classInfo);
    const previewContour = edited => frame.preview(replaceContours(frame, classInfo, contours.with(contourIndex, edited)));
    let {contour, vertexIndex} = target;
    editor.selectClass(classInfo);
    if (!shiftKey && (ctrlKey || metaKey || !target.isOnVertex)) {
      vertexIndex = edgeIndex + 1;
      previewContour(contour = contour.toSpliced(vertexIndex, 0, target.projection));
    }
    const weights = computeFalloffWeights(contour, vertexIndex, this.size / editor.viewport.scale);
    return {
      move: point => previewContour(contour.map((vertex, index) =>
        translatePoint(vertex, subtractPoints(point, start), shiftKey ? 1 : weights[index]))),
    };
  },

  deleteTarget(editor, {shiftKey}) {
    const target = findTarget(editor, editor.pointer);
    if (!target) return;
    const {classInfo, contour, contourIndex, vertexIndex} = target;
    const remainder = shiftKey || contour.length <= MIN_VERTEX_COUNT ? [] : [contour.toSpliced(vertexIndex, 1)];
    const contours = getContours(editor.frame, classInfo).toSpliced(contourIndex, 1, ...remainder);
    editor.frame.applyEdit(replaceContours(editor.frame, classInfo, contours));
  },

  drawControls(context, editor) {
    const {viewport, activeClass} = editor, target = findTarget(editor, editor.pointer);
    for (const contour of getContours(editor.frame, activeClass)) {
      // Markers on dense vertices would hide the boundary.
      contour.filter((vertex, index) => computeDistance(vertex, contour.at(index - 1)) * viewport.scale >= MIN_MARKER_SPACING)
        .forEach(vertex => drawHandle(context, viewport, vertex, 2.5, activeClass.colour));
    }
    if (!target) return;
    if (target.isOnVertex) drawHandle(context, viewport, target.contour[target.vertexIndex], 5, "#fff");
    else drawHandle(context, viewport, target.projection, 4, "#fff8");
  },
};
