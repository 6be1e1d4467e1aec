// The brush and the eraser. Painting a subclass paints its parent too, and erasing a parent erases its subclasses.

import {replaceClass} from "../frame.js";
import {paintSegment} from "../masks.js";

const MIN_RADIUS = Math.SQRT1_2;  // In image pixels: every position then covers a pixel centre.

function createPaintTool(value, properties) {
  return {
    ...properties,
    supportsClass: ({editor}) => editor === "brush",

    startGesture(editor, start) {
      const {frame, maskCache, activeClass, run} = editor, changedNames = new Set();
      const radius = Math.max(this.size / 2 / editor.viewport.scale, MIN_RADIUS);
      const names = run.classes.filter(({name, parent}) =>
        name === activeClass.name || (value ? name === activeClass.parent : parent === activeClass.name)).map(({name}) => name);
      let previous = start;
      const move = point => {
        for (const name of names) {
          if (paintSegment(maskCache.getMask(frame, name), frame.bitmap, previous, point, radius, value)) changedNames.add(name);
        }
        maskCache.version++;
        previous = point;
      };
      move(start);
      const end = () => frame.preview([...changedNames].reduce(
        (annotation, name) => replaceClass(annotation, "masks", name, maskCache.encodePaintedMask(name)), frame.annotation));
      return {move, end};
    },

    drawControls(context, {viewport, pointer, activeClass}) {
      if (!pointer) return;
      context.beginPath();
      context.arc(...viewport.mapToStage(pointer), Math.max(this.size / 2, MIN_RADIUS * viewport.scale), 0, 2 * Math.PI);
      Object.assign(context, {strokeStyle: value ? activeClass.colour : "#fff", lineWidth: 1});
      context.stroke();
    },
  };
}

export const brushTool = createPaintTool(1, {label: "Brush", key: "b", size: 6, hint: "Drag to paint the active class. Hold Space to pan."});
export const eraserTool = createPaintTool(0, {label: "Eraser", key: "e", size: 20, hint: "Drag to erase the active class. Hold Space to pan."});
