// Zoom and pan. Stages that share a Zoom move together.
const MOST = 16;
const KEY_STEP = 60;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Zoom {
  scale = 1;
  // The point of the picture, from 0 to 1, that lies in the middle of each stage.
  centre = [0.5, 0.5];
  canPan = () => true;

  constructor(stages) {
    this.stages = stages;
    for (const stage of stages) {
      new ResizeObserver(() => this.lay()).observe(stage);
      this.#listen(stage);
    }
    this.lay();
  }

  lay() {
    const room = this.#size(this.stages[0]).map((side, axis) => Math.min(0.5, this.#frame(this.stages[0])[axis] / side / 2));
    this.centre = this.centre.map((at, axis) => clamp(at, room[axis], 1 - room[axis]));
    for (const stage of this.stages) {
      const [[width, height], frame] = [this.#size(stage), this.#frame(stage)];
      const [left, top] = [width, height].map((side, axis) => frame[axis] / 2 - this.centre[axis] * side);
      stage.firstElementChild.style.cssText = `left:${left}px;top:${top}px;width:${width}px;height:${height}px`;
      stage.classList.toggle("zoomed", this.scale > 1);
      const picture = stage.querySelector("img");
      if (this.scale > 1.5 && picture.dataset.full) {
        picture.src = picture.dataset.full;
        delete picture.dataset.full;
      }
    }
  }

  /** A factor of zero fits the picture. `at` is the point on the screen that stays put. */
  zoomBy(factor, stage = this.stages[0], at = null) {
    const box = stage.getBoundingClientRect();
    const offset = at ? [at[0] - box.x - box.width / 2, at[1] - box.y - box.height / 2] : [0, 0];
    this.#panBy(stage, offset.map((pixels) => -pixels));
    this.scale = clamp(this.scale * factor, 1, MOST);
    this.#panBy(stage, offset);
    this.lay();
  }

  #frame = (stage) => [stage.clientWidth, stage.clientHeight];

  #size(stage) {
    const { width, height } = stage.dataset;
    const fit = Math.min(stage.clientWidth / width, stage.clientHeight / height) * this.scale;
    return [width * fit, height * fit];
  }

  #panBy(stage, pixels) {
    this.centre = this.centre.map((at, axis) => at - pixels[axis] / this.#size(stage)[axis]);
  }

  #listen(stage) {
    const pointers = new Map();
    const apart = ([a, b]) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    stage.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-clamp(event.deltaY, -100, 100) / 300), stage, [event.x, event.y]);
    });
    stage.addEventListener("pointerdown", (event) => {
      if (!this.canPan()) return;
      stage.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, [event.x, event.y]);
    });
    stage.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
    stage.addEventListener("pointermove", (event) => {
      const [from, before] = [pointers.get(event.pointerId), [...pointers.values()]];
      if (!from) return;
      pointers.set(event.pointerId, [event.x, event.y]);
      this.#panBy(stage, [(event.x - from[0]) / pointers.size, (event.y - from[1]) / pointers.size]);
      const pinch = pointers.size === 2 ? apart([...pointers.values()]) / (apart(before) || 1) : 1;
      this.zoomBy(pinch, stage, before[0].map((at, axis) => (at + before.at(-1)[axis]) / 2));
    });
    stage.addEventListener("keydown", (event) => {
      const factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5, 0: 0 }[event.key];
      const step = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
      if ((factor === undefined && !step) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      if (step) this.#panBy(stage, step.map((way) => way * KEY_STEP));
      this.zoomBy(factor ?? 1, stage);
    });
  }
}
