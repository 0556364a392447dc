// One picture: zooming, its layers, and correcting its mask.
import { isTyping } from "./case.js";
import { MaskEditor } from "./mask-editor.js";
import { Zoom } from "./zoom.js";

const byId = (id) => document.getElementById(id);
const stage = document.querySelector(".stage");
const review = byId("review");
const zoom = new Zoom([stage]);
let editor = null;
let isSaved = false;

for (const button of document.querySelectorAll("[data-zoom]")) {
  button.addEventListener("click", () => zoom.zoomBy(Number(button.dataset.zoom)));
}

function showLayer() {
  stage.dataset.layer = editor ? "drawing" : byId("layer").value;
  stage.style.setProperty("--opacity", byId("opacity").value);
  byId("evidence")?.toggleAttribute("hidden", stage.dataset.layer !== "evidence");
}

byId("layer").addEventListener("input", showLayer);
byId("opacity").addEventListener("input", showLayer);
showLayer();

byId("correct")?.addEventListener("click", () => {
  const tool = () => ({ name: document.querySelector("[name=tool]:checked").value, size: byId("brush-size").value });
  editor = new MaskEditor(byId("drawing"), {
    ...stage.dataset,
    outline: byId("outline")?.getAttribute("d") ?? "",
    tool,
    onChange: ({ isChanged }) => (byId("undo").disabled = !isChanged),
  });
  zoom.canPan = () => tool().name === "pan";
  byId("correct").hidden = byId("layer").disabled = true;
  byId("editor").hidden = false;
  showLayer();
});
byId("undo").addEventListener("click", () => editor.undo());

// Capturing runs this before the form is sent.
document.addEventListener(
  "submit",
  ({ target }) => target === review && (review.elements.mask.value = editor?.isChanged ? editor.toPng() : ""),
  { capture: true },
);
review?.addEventListener("saved", () => (isSaved = true));
window.addEventListener("beforeunload", (event) => editor?.isChanged && !isSaved && event.preventDefault());
document.addEventListener("keydown", (event) => {
  if ((event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "z" && !isTyping(event)) editor?.undo();
});
