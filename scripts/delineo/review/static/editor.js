// The stage: the active class and tool, and the routing of pointer events to that tool or to panning.
//
// A tool has `label`, `key`, `hint`, `supportsClass(classInfo, editor)` and `startGesture(editor, point, event)`, which
// returns {move(point), end()} (both optional) or null to pan. Optional: `size` (screen pixels), `drawControls(context,
// editor)`, `deleteTarget(editor, event)` and `reset()`. One gesture is one undo step.

import {$} from "./dom.js";
import {MaskCache} from "./masks.js";
import {Renderer} from "./renderer.js";
import {Viewport} from "./viewport.js";

const LEFT_BUTTON = 0, RIGHT_BUTTON = 2, HIT_RADIUS = 9, ZOOM_PER_WHEEL_PIXEL = 0.0015, PIXELS_PER_WHEEL_LINE = 30;

export class Editor extends EventTarget {
  frame = null;
  viewport = new Viewport();
  maskCache = new MaskCache();
  hiddenClasses = new Set();
  showsOutlines = true;
  isFilled = false;
  isPanKeyDown = false;
  /** The pointer in image coordinates, or null outside the stage. */
  pointer = null;
  #renderer = new Renderer();
  #classNames = null;
  #gesture = null;
  #isRenderScheduled = false;

  constructor(run, tools) {
    super();
    this.run = run;
    this.tools = tools.filter(tool => this.canUseTool(tool));
    this.selectClass(run.classes[0]);
    const canvas = $("#overlay");
    canvas.onpointerdown = event => this.#onPointerDown(event);
    canvas.onpointermove = event => this.#onPointerMove(event);
    canvas.onpointerup = canvas.onpointercancel = () => this.endGesture();
    canvas.onpointerleave = () => {
      this.pointer = null;
      this.scheduleRender();
    };
    canvas.oncontextmenu = event => event.preventDefault();
    canvas.addEventListener("wheel", event => this.#onWheel(event), {passive: false});
    new ResizeObserver(() => this.#onResize()).observe(canvas);
  }

  /** The classes that the last frame shown can have. A result from an earlier model may lack subclasses. */
  get classes() {
    return this.run.classes.filter(({name}) => this.#classNames?.includes(name) ?? true);
  }

  get visibleClasses() {
    return this.showsOutlines ? this.classes.filter(({name}) => !this.hiddenClasses.has(name)) : [];
  }

  /** A hidden class cannot be edited. */
  get canEdit() {
    return Boolean(this.frame?.bitmap) && this.visibleClasses.includes(this.activeClass);
  }

  /** The distance within which the pointer selects a handle, in image pixels. */
  get hitRadius() {
    return HIT_RADIUS / this.viewport.scale;
  }

  showFrame(frame) {
    this.endGesture();
    this.tool.reset?.();
    this.frame = frame;
    this.#classNames = frame?.state.class_names ?? this.#classNames;
    if (!this.classes.includes(this.activeClass)) this.selectClass(this.classes[0]);
    this.fitImage();
  }

  fitImage() {
    if (this.frame?.bitmap) this.viewport.fitImage(this.frame.bitmap);
    this.notify();
  }

  canUseTool(tool) {
    return this.classes.some(classInfo => tool.supportsClass(classInfo, this));
  }

  selectClass(classInfo) {
    this.activeClass = classInfo;
    this.hiddenClasses.delete(classInfo.name);
    this.selectTool([this.tool, ...this.tools].find(tool => tool?.supportsClass(classInfo, this)));
  }

  /** Select `tool`, and the first class that it supports if it does not support the active one. */
  selectTool(tool) {
    this.tool?.reset?.();
    this.tool = tool;
    this.activeClass = [this.activeClass, ...this.classes].find(classInfo => tool.supportsClass(classInfo, this));
    this.notify();
  }

  toggleClass({name}) {
    if (!this.hiddenClasses.delete(name)) this.hiddenClasses.add(name);
    this.notify();
  }

  deleteTarget(event) {
    if (this.canEdit && this.pointer) this.tool.deleteTarget?.(this, event);
  }

  endGesture() {
    const gesture = this.#gesture;
    if (!gesture) return;
    this.#gesture = null;
    gesture.end?.();
    if (gesture.initialAnnotation) this.frame.commit(gesture.initialAnnotation);
    this.notify();
  }

  notify() {
    this.scheduleRender();
    this.dispatchEvent(new Event("change"));
  }

  scheduleRender() {
    if (this.#isRenderScheduled) return;
    this.#isRenderScheduled = true;
    requestAnimationFrame(() => {
      this.#isRenderScheduled = false;
      $("#overlay").style.cursor = this.canEdit && !this.isPanKeyDown ? this.tool.cursor ?? "crosshair" : "grab";
      this.#renderer.renderScene(this);
    });
  }

  #onPointerDown(event) {
    this.endGesture();
    this.#onPointerMove(event);
    if (event.button === RIGHT_BUTTON) return this.deleteTarget(event);
    event.target.setPointerCapture(event.pointerId);
    const initialAnnotation = this.frame?.annotation;
    const isToolEvent = this.canEdit && event.button === LEFT_BUTTON && !this.isPanKeyDown;
    const gesture = isToolEvent && this.tool.startGesture(this, this.pointer, event);
    this.#gesture = gesture ? {...gesture, initialAnnotation: gesture.move && initialAnnotation} : this.#startPan(this.pointer);
    this.notify();
  }

  #startPan([x, y]) {
    const {viewport} = this;
    return {move: point => viewport.panBy((point[0] - x) * viewport.scale, (point[1] - y) * viewport.scale)};
  }

  #onPointerMove({clientX, clientY, target}) {
    const {left, top} = target.getBoundingClientRect();
    this.pointer = this.viewport.mapToImage([clientX - left, clientY - top]);
    this.#gesture?.move?.(this.pointer);
    this.scheduleRender();
  }

  #onWheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? PIXELS_PER_WHEEL_LINE : 1);
    this.viewport.zoomBy(Math.exp(-pixels * ZOOM_PER_WHEEL_PIXEL), [event.offsetX, event.offsetY]);
    this.scheduleRender();
  }

  #onResize() {
    const {clientWidth, clientHeight} = $("#overlay");
    Object.assign(this.viewport, {width: clientWidth || 1, height: clientHeight || 1});
    if (this.viewport.isFitted) this.fitImage();
    this.scheduleRender();
  }
}
