// Paints a mask over the picture. It keeps the strokes, so undoing one is drawing again without it.
const LONGEST_SIDE = 1024;

export class MaskEditor {
  #strokes = [];

  /** `outline` is SVG path data in a unit square; `tool()` gives the current name and size on screen. */
  constructor(canvas, { width, height, outline, tool, onChange }) {
    const scale = LONGEST_SIDE / Math.max(width, height);
    Object.assign(canvas, { width: Math.round(width * scale), height: Math.round(height * scale), hidden: false });
    Object.assign(this, { canvas, outline, onChange });
    const place = (event) => {
      const box = canvas.getBoundingClientRect();
      return [((event.x - box.x) / box.width) * canvas.width, ((event.y - box.y) / box.height) * canvas.height];
    };
    canvas.addEventListener("pointerdown", (event) => {
      const { name, size } = tool();
      if (name === "pan" || !event.isPrimary) return;
      canvas.setPointerCapture(event.pointerId);
      const lineWidth = (size * canvas.width) / canvas.clientWidth;
      this.#strokes.push({ erases: name === "eraser", lineWidth, points: [place(event)] });
      this.#draw();
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!canvas.hasPointerCapture(event.pointerId) || tool().name === "pan" || !event.isPrimary) return;
      this.#strokes.at(-1).points.push(place(event));
      this.#draw();
    });
    this.#draw();
  }

  get isChanged() {
    return this.#strokes.length > 0;
  }

  undo() {
    this.#strokes.pop();
    this.#draw();
  }

  /** White on black, in base 64. */
  toPng() {
    const flat = Object.assign(document.createElement("canvas"), { width: this.canvas.width, height: this.canvas.height });
    const pen = flat.getContext("2d");
    this.#paint(pen, "#fff");
    pen.globalCompositeOperation = "destination-over";
    pen.fillStyle = "#000";
    pen.fillRect(0, 0, flat.width, flat.height);
    return flat.toDataURL("image/png").split(",")[1];
  }

  #draw() {
    this.#paint(this.canvas.getContext("2d"), "#3ff5e0");
    this.onChange(this);
  }

  #paint(pen, colour) {
    const { width, height } = this.canvas;
    pen.reset();
    Object.assign(pen, { fillStyle: colour, strokeStyle: colour, lineCap: "round", lineJoin: "round" });
    pen.scale(width, height);
    pen.fill(new Path2D(this.outline), "evenodd");
    pen.resetTransform();
    for (const { erases, lineWidth, points } of this.#strokes) {
      Object.assign(pen, { lineWidth, globalCompositeOperation: erases ? "destination-out" : "source-over" });
      pen.beginPath();
      // A line of no length would leave no dot.
      pen.moveTo(points[0][0] + 0.01, points[0][1]);
      for (const point of points) pen.lineTo(...point);
      pen.stroke();
    }
  }
}
