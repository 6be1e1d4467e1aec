// Plane geometry for the editing tools. A point is [x, y], and a contour is a closed array of points.

export const computeDistance = (p, q) => Math.hypot(p[0] - q[0], p[1] - q[1]);
export const subtractPoints = (p, q) => [p[0] - q[0], p[1] - q[1]];
export const translatePoint = (p, offset, weight = 1) => [p[0] + weight * offset[0], p[1] + weight * offset[1]];
export const computeMeanPoint = contour => contour.reduce((mean, point) => translatePoint(mean, point, 1 / contour.length), [0, 0]);

/** The point of the segment from `start` to `end` that is nearest to `point`. */
export function projectOntoSegment(point, start, end) {
  const edge = subtractPoints(end, start), offset = subtractPoints(point, start);
  const fraction = (offset[0] * edge[0] + offset[1] * edge[1]) / (edge[0] ** 2 + edge[1] ** 2 || 1);
  return translatePoint(start, edge, Math.min(Math.max(fraction, 0), 1));
}

/** Whether `contour` encloses the point, by the even-odd rule. */
export function containsPoint(contour, [x, y]) {
  return contour.filter(([x1, y1], index) => {
    const [x0, y0] = contour.at(index - 1);
    return y0 > y !== y1 > y && x < x0 + (y - y0) * (x1 - x0) / (y1 - y0);
  }).length % 2 === 1;
}

/** The point of `ellipse` at the parametric angle `t`, in radians from the axis `a`. */
export function getEllipsePoint({x, y, a, b, angle}, t) {
  const u = a * Math.cos(t), v = b * Math.sin(t), cos = Math.cos(angle), sin = Math.sin(angle);
  return [x + u * cos - v * sin, y + u * sin + v * cos];
}

/** The four ends of the axes, starting with +a, and then the centre. */
export const getEllipseHandles = ellipse =>
  [...[0, 1, 2, 3].map(index => getEllipsePoint(ellipse, index * Math.PI / 2)), [ellipse.x, ellipse.y]];

/** A weight for each vertex: 1 at `index`, falling as a raised cosine to 0 at an arc length of `radius`. */
export function computeFalloffWeights(contour, index, radius) {
  const arcs = [0];
  contour.forEach((point, i) => arcs.push(arcs[i] + computeDistance(point, contour[(i + 1) % contour.length])));
  const perimeter = arcs.pop(), reach = Math.min(radius, perimeter / 4) || 1;
  return arcs.map(arc => {
    const separation = Math.abs(arc - arcs[index]);
    return (1 + Math.cos(Math.PI * Math.min(Math.min(separation, perimeter - separation) / reach, 1))) / 2;
  });
}
