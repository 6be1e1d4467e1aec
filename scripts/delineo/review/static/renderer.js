// Draws the image and the annotation. Masks are traced at screen resolution, so their cost is independent of the
// image size, and their boundary is one screen pixel wide at any zoom.

import {$} from "./dom.js";
import {computeMeanPoint} from "./geometry.js";

const FILL_OPACITY = 0.35, LINE_WIDTH = 1.6, CROSS_RADIUS = 8, MIN_PIXELATED_SCALE = 4;

export function tracePolyline(context, viewport, points) {
  context.beginPath();
  for (const point of points) context.lineTo(...viewport.mapToStage(point));
}

export function drawHandle(context, viewport, point, radius, colour) {
  context.beginPath();
  context.arc(...viewport.mapToStage(point), radius, 0, 2 * Math.PI);
  Object.assign(context, {fillStyle: colour, strokeStyle: "#000", lineWidth: 1});
  context.fill();
  context.stroke();
}

function prepareContext(canvas, {width, height}) {
  Object.assign(canvas, {width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio)});
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/** Write one mask into `pixels`, the stage's RGBA words: an outer boundary, and a translucent interior if `isFilled`. */
function traceMask(pixels, mask, bitmap, viewport, colour, isFilled) {
  const {width, height} = viewport, samples = new Uint8Array(width * height);
  const columns = Int32Array.from({length: width}, (_, x) => Math.round(viewport.mapToImage([x + 0.5, 0])[0]));
  for (let y = 0; y < height; y++) {
    const row = Math.round(viewport.mapToImage([0, y + 0.5])[1]);
    if (row < 0 || row >= bitmap.height) continue;
    for (let x = 0; x < width; x++) {
      if (columns[x] >= 0 && columns[x] < bitmap.width) samples[y * width + x] = mask[row * bitmap.width + columns[x]];
    }
  }
  const rgb = colour.match(/\w\w/g).map(digits => parseInt(digits, 16));
  const [opaque, translucent] = new Uint32Array(Uint8Array.of(...rgb, 255, ...rgb, 255 * FILL_OPACITY).buffer);
  for (let i = width; i < samples.length - width; i++) {
    if (samples[i]) {
      if (isFilled) pixels[i] = translucent;
    } else if (samples[i - 1] | samples[i + 1] | samples[i - width] | samples[i + width]) pixels[i] = opaque;
  }
}

export class Renderer {
  #maskCanvas = new OffscreenCanvas(1, 1);
  #maskKey = "";
  #imageKey = "";
  #bitmap = null;

  renderScene(editor) {
    const {frame, viewport} = editor, context = prepareContext($("#overlay"), viewport);
    this.#drawImage(frame?.bitmap, viewport);
    if (!frame?.bitmap) return;
    this.#drawMasks(context, editor);
    for (const classInfo of editor.visibleClasses) this.#drawShapes(context, editor, classInfo);
    if (editor.canEdit) editor.tool.drawControls?.(context, editor);
  }

  #drawImage(bitmap, viewport) {
    const key = JSON.stringify([viewport, devicePixelRatio]);
    if (key === this.#imageKey && bitmap === this.#bitmap) return;
    [this.#imageKey, this.#bitmap] = [key, bitmap];
    const context = prepareContext($("#image"), viewport), {left, top, scale} = viewport;
    Object.assign(context, {imageSmoothingEnabled: scale < MIN_PIXELATED_SCALE, imageSmoothingQuality: "medium"});
    if (bitmap) context.drawImage(bitmap, left, top, bitmap.width * scale, bitmap.height * scale);
  }

  #drawMasks(context, {frame, viewport, maskCache, visibleClasses, isFilled}) {
    const classes = visibleClasses.filter(classInfo => classInfo.editor === "brush");
    if (!classes.length) return;
    const masks = classes.map(({name}) => maskCache.getMask(frame, name));
    const key = JSON.stringify([viewport, classes, isFilled, maskCache.version]);
    if (key !== this.#maskKey) {
      this.#maskKey = key;
      const {width, height} = viewport, image = new ImageData(width, height), pixels = new Uint32Array(image.data.buffer);
      classes.forEach(({colour}, index) => traceMask(pixels, masks[index], frame.bitmap, viewport, colour, isFilled));
      Object.assign(this.#maskCanvas, {width, height}).getContext("2d").putImageData(image, 0, 0);
    }
    context.drawImage(this.#maskCanvas, 0, 0);
  }

  #drawShapes(context, {frame: {annotation}, viewport, isFilled}, {name, colour, editor}) {
    Object.assign(context, {strokeStyle: colour, fillStyle: colour, lineWidth: LINE_WIDTH, lineJoin: "round"});
    const paintPath = () => {
      context.closePath();
      context.globalAlpha = isFilled ? FILL_OPACITY : 0;
      context.fill();
      context.globalAlpha = 1;
      context.stroke();
    };
    for (const {x, y, a, b, angle} of annotation.ellipses[name] ?? []) {
      context.beginPath();
      context.ellipse(...viewport.mapToStage([x, y]), a * viewport.scale, b * viewport.scale, angle, 0, 2 * Math.PI);
      paintPath();
    }
    for (const contour of annotation.contours[name] ?? []) {
      tracePolyline(context, viewport, contour);
      paintPath();
      if (editor !== "point") continue;
      const [x, y] = viewport.mapToStage(computeMeanPoint(contour));
      context.fillRect(x - CROSS_RADIUS, y - LINE_WIDTH / 2, 2 * CROSS_RADIUS, LINE_WIDTH);
      context.fillRect(x - LINE_WIDTH / 2, y - CROSS_RADIUS, LINE_WIDTH, 2 * CROSS_RADIUS);
    }
  }
}
