// Binary masks. An annotation holds row-major run lengths, starting with background; tools paint on Uint8Array copies.

import {computeDistance, projectOntoSegment} from "./geometry.js";

export function decodeMask(runs, pixelCount) {
  const mask = new Uint8Array(pixelCount);
  let start = 0;
  runs.forEach((length, index) => {
    if (index % 2) mask.fill(1, start, start + length);
    start += length;
  });
  return mask;
}

export function encodeMask(mask) {
  const runs = [];
  for (let start = 0; start < mask.length;) {
    const next = mask.indexOf(1 - runs.length % 2, start), end = next < 0 ? mask.length : next;
    runs.push(end - start);
    start = end;
  }
  return runs;
}

/** Set the pixels within `radius` of the segment from `start` to `end` to `value`, and return whether any changed. */
export function paintSegment(mask, {width, height}, start, end, radius, value) {
  const [[left, right], [top, bottom]] = [width, height].map((size, axis) => [
    Math.max(Math.ceil(Math.min(start[axis], end[axis]) - radius), 0),
    Math.min(Math.floor(Math.max(start[axis], end[axis]) + radius), size - 1),
  ]);
  let hasChanged = false;
  for (let y = top; y <= bottom; y++) {
    for (let x = left; x <= right; x++) {
      if (mask[y * width + x] === value || computeDistance([x, y], projectOntoSegment([x, y], start, end)) > radius) continue;
      mask[y * width + x] = value;
      hasChanged = true;
    }
  }
  return hasChanged;
}

/** The decoded masks of the frame on the stage. `version` increases whenever a mask changes. */
export class MaskCache {
  version = 0;
  #entries = new Map();

  getMask({annotation, bitmap}, name) {
    const runs = annotation.masks[name], entry = this.#entries.get(name);
    if (entry && entry.runs === runs && entry.bitmap === bitmap) return entry.mask;
    const mask = decodeMask(runs ?? [], bitmap.width * bitmap.height);
    this.#entries.set(name, {runs, bitmap, mask});
    this.version++;
    return mask;
  }

  /** Encode a mask that was painted in place, and keep it as the decoded form of the result. */
  encodePaintedMask(name) {
    const entry = this.#entries.get(name);
    return (entry.runs = encodeMask(entry.mask));
  }
}
