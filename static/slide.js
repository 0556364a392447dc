// A slide in OpenSeadragon, with its layers, its regions, and the progress of its assessment.
import { alertOf } from "./api.js";

const TILE_SIDE = 512;
const POLL_MILLISECONDS = 1500;
const DESERTED_MILLISECONDS = 10 * 60_000;
const RULER_PIXELS = 140;
const byId = (id) => document.getElementById(id);
const stage = byId("slide");
const [width, height, microns] = ["width", "height", "microns"].map((name) => Number(stage.dataset[name]));
// OpenSeadragon adds an inline style, which the page's policy forbids, unless it finds this inert one.
document.head.appendChild(document.createElementNS(null, "style")).setAttribute("data-openseadragon-mobile-css", "");
const viewer = OpenSeadragon({
  element: stage,
  drawer: "canvas",
  showNavigationControl: false,
  showNavigator: true,
  maxZoomPixelRatio: 4,
  // The server draws two at a time, and requests that wait in line cannot be withdrawn.
  imageLoaderLimit: 4,
  gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
});
const { viewport } = viewer;
const layer = Object.assign(new Image(), { id: "slide-layer", alt: "" });
// OpenSeadragon measures everything in widths of the slide.
const placeOf = (...box) => new OpenSeadragon.Rect(...box.map((length) => length / width));
viewer.canvas.ariaLabel = "The slide. Plus and minus zoom, and the arrow keys pan.";
viewer.canvas.role = "group";

function open() {
  // The smallest level that is asked for is the largest that fits in one tile.
  const minLevel = Math.ceil(Math.log2(Math.min(TILE_SIDE, Math.max(width, height))));
  const getTileUrl = (...tile) => `${stage.dataset.case}/slide/tiles/${tile.join("/")}?image_id=${stage.dataset.image}`;
  viewer.open({ width, height, tileSize: TILE_SIDE, minLevel, getTileUrl });
}

function showLayer() {
  const url = byId("layer").value;
  if (url && layer.getAttribute("src") !== url) layer.src = url;
  stage.style.setProperty("--opacity", url ? byId("opacity").value : 0);
}

function drawRuler() {
  const perPixel = (microns * width * viewport.getBounds(true).width) / stage.clientWidth;
  const decade = 10 ** Math.floor(Math.log10(perPixel * RULER_PIXELS));
  const length = decade * [5, 2, 1].find((step) => step * decade <= perPixel * RULER_PIXELS);
  Object.assign(byId("ruler"), { hidden: false, textContent: length < 1000 ? `${length} µm` : `${length / 1000} mm` });
  byId("ruler").style.width = `${length / perPixel}px`;
}

viewer.addHandler("open", () => {
  if (microns) viewer.addHandler("update-viewport", drawRuler);
  if (!byId("layer")) return;
  viewer.addOverlay(layer, placeOf(0, 0, width, height));
  for (const control of [byId("layer"), byId("opacity")]) control.addEventListener("input", showLayer);
  showLayer();
  for (const [index, button] of document.querySelectorAll("#regions button").entries()) {
    const [x, y, side] = ["x", "y", "side"].map((name) => Number(button.dataset[name]));
    const frame = Object.assign(document.createElement("div"), { className: "region" });
    frame.dataset.number = index + 1;
    viewer.addOverlay(frame, placeOf(x, y, side, side));
    button.addEventListener("click", () => {
      viewport.fitBoundsWithConstraints(placeOf(x - side, y - side, 3 * side, 3 * side));
      stage.scrollIntoView({ block: "nearest" });
    });
  }
});
// Its letter keys would pan, turn and mirror the slide, and letters are the review's shortcuts.
viewer.addHandler("canvas-key", (event) => (event.preventDefaultAction = /^[a-z0-9]$/i.test(event.originalEvent.key)));
// A gap must not pass for glass.
viewer.addOnceHandler("tile-load-failed", () =>
  stage.after(alertOf("Part of the slide could not be loaded. Reload the page; if that fails, the file is damaged.")),
);

for (const button of document.querySelectorAll("[data-zoom]")) {
  const factor = Number(button.dataset.zoom);
  button.addEventListener("click", () => (factor ? viewport.zoomBy(factor).applyConstraints() : viewport.goHome()));
}

let isTouched = false;
let lastSeen = Date.now();
for (const kind of ["input", "pointerdown", "wheel"]) document.addEventListener(kind, () => (isTouched = true), true);
for (const kind of ["keydown", "pointermove"]) document.addEventListener(kind, () => (lastSeen = Date.now()), true);

async function follow() {
  // Asking counts as activity, and would keep a deserted browser signed in.
  if (Date.now() - lastSeen > DESERTED_MILLISECONDS) return setTimeout(follow, POLL_MILLISECONDS);
  const reply = await fetch(stage.dataset.case).catch(() => null);
  const { assessment, is_viewable } = reply?.ok ? (await reply.json()).images.find(({ id }) => id === stage.dataset.image) : {};
  const status = document.querySelector("#scanning [role=status]");
  if (is_viewable && !("ready" in stage.dataset)) {
    stage.dataset.ready = "";
    open();
  }
  if (assessment && assessment.status !== "pending") {
    // Loading the page again would cost a reader their place and what they have typed.
    if (!isTouched) return location.reload();
    return byId("scanning").replaceChildren("The slide has been processed. ", Object.assign(document.createElement("a"), { href: location.href, text: "Show its result" }));
  }
  if (assessment) document.querySelector("#scanning progress").value = assessment.progress;
  status.textContent = assessment ? `${Math.floor(assessment.progress * 100)}%` : "No answer from the server.";
  if (reply?.status !== 401) setTimeout(follow, POLL_MILLISECONDS);
}

if ("ready" in stage.dataset) open();
if (byId("scanning")) follow();
