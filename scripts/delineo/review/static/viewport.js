// Zoom and pan: the map between image coordinates, with pixel centres at integers, and CSS pixels on the stage.

const MAX_SCALE = 40, MIN_SCALE_OVER_FIT = 0.5, FIT_FRACTION = 0.98;

export class Viewport {
  scale = 1;
  left = 0;
  top = 0;
  width = 1;
  height = 1;
  /** Whether the whole image is shown, so that a resize of the stage refits it. */
  isFitted = true;
  #fitScale = 1;

  fitImage({width, height}) {
    this.scale = this.#fitScale = FIT_FRACTION * Math.min(this.width / width, this.height / height);
    this.left = (this.width - width * this.scale) / 2;
    this.top = (this.height - height * this.scale) / 2;
    this.isFitted = true;
  }

  /** Multiply the scale by `factor`, keeping the stage point `anchor` fixed. */
  zoomBy(factor, anchor = [this.width / 2, this.height / 2]) {
    const scale = Math.min(Math.max(this.scale * factor, MIN_SCALE_OVER_FIT * this.#fitScale), MAX_SCALE);
    const growth = scale / this.scale - 1;
    this.panBy((this.left - anchor[0]) * growth, (this.top - anchor[1]) * growth);
    this.scale = scale;
  }

  panBy(x, y) {
    this.left += x;
    this.top += y;
    this.isFitted = false;
  }

  mapToImage([x, y]) {
    return [(x - this.left) / this.scale - 0.5, (y - this.top) / this.scale - 0.5];
  }

  mapToStage([x, y]) {
    return [(x + 0.5) * this.scale + this.left, (y + 0.5) * this.scale + this.top];
  }
}
