// Pictures stay in the camera's order, and each says how it relates to the one above it.
import { alertOf, send } from "./api.js";

const byId = (id) => document.getElementById(id);
const [form, list, assess] = ["intake", "pictures", "assess"].map(byId);
const fileOf = new WeakMap();
// By the first picture of a lesion, so that trying again adds to the same case.
const caseOf = new WeakMap();
const inCameraOrder = new Intl.Collator(undefined, { numeric: true });
const fieldIn = (item, name) => item.querySelector(`[name=${name}]`);
const waiting = () => [...list.children].filter((item) => !item.classList.contains("stored"));

function relate() {
  for (const item of list.children) {
    const relation = fieldIn(item, "relation");
    if (item === list.firstElementChild) relation.value = "patient";
    item.dataset.relation = relation.value;
    item.querySelector(".scale").hidden = !isHistology(item);
  }
  assess.hidden = waiting().length === 0;
}

function add(files) {
  for (const file of [...files].sort((a, b) => inCameraOrder.compare(a.name, b.name))) {
    const item = byId("picture").content.firstElementChild.cloneNode(true);
    const preview = item.querySelector("img");
    // A browser cannot show every format that the server reads; the name then stands alone.
    preview.addEventListener("load", () => (preview.hidden = false));
    preview.src = URL.createObjectURL(file);
    item.querySelector("figcaption").textContent = file.name;
    fileOf.set(item, file);
    list.append(item);
  }
  relate();
  assess.focus({ preventScroll: true });
}

function leaderOf(item, relations) {
  return relations.includes(item.dataset.relation) ? item : leaderOf(item.previousElementSibling, relations);
}

function isHistology(item) {
  return fieldIn(leaderOf(item, ["patient", "lesion"]), "specimen").value !== "dermoscopy" && !fieldIn(item, "kind").value;
}

function checkSize(item, { size }) {
  const { megabytes, gigabytes } = form.dataset;
  if (size > (isHistology(item) ? gigabytes * 1e9 : megabytes * 1e6)) {
    const limit = isHistology(item) ? `${gigabytes} GB.` : `${megabytes} MB. If it is a slide, choose its specimen.`;
    throw new Error(`The file is larger than the limit of ${limit}`);
  }
}

async function store(item, onProgress) {
  const [patient, lesion] = [leaderOf(item, ["patient"]), leaderOf(item, ["patient", "lesion"])];
  const [file, caseId, body] = [fileOf.get(item), caseOf.get(lesion), new FormData()];
  checkSize(item, file);
  const details = [patient.querySelector(".of-patient"), lesion.querySelector(".of-lesion")];
  for (const field of [fieldIn(item, "kind"), ...(caseId ? [] : details.flatMap((each) => [...each.elements]))]) {
    body.append(field.name, field.value);
  }
  if (isHistology(item)) body.append("microns_per_pixel", fieldIn(item, "microns_per_pixel").value);
  body.append("image", file);
  const stored = await send("POST", `/api/v1/cases${caseId ? `/${caseId}/images` : ""}`, body, onProgress);
  caseOf.set(lesion, stored.id);
  // What a stored case was made from can no longer be changed here.
  for (const used of [...details, ...[item, patient, lesion].map((each) => each.querySelector(".placing"))]) {
    used.disabled = true;
  }
  return stored;
}

function outcomeOf({ id, images, notices, ...of }) {
  const names = [of.patient_name, of.patient_ref ?? "No patient reference", of.lesion_ref && `lesion ${of.lesion_ref}`];
  const whose = Object.assign(document.createElement("strong"), { textContent: names.filter(Boolean).join(" · ") });
  const { assessment, is_slide, id: imageId } = images.at(-1);
  const link = Object.assign(document.createElement("a"), { href: `/cases/${id}?image_id=${imageId}`, text: "Open the case" });
  const level = assessment && (assessment.hidden ? "hidden" : (assessment.triage ?? (is_slide ? "slide" : "declined")));
  const remarks = [assessment?.reason, ...(assessment?.warnings ?? []), ...notices].filter(Boolean);
  const badge = level ? byId(`triage-${of.specimen}-${level}`).content.cloneNode(true) : "Stored.";
  return [whose, badge, " ", link, ...remarks.map((remark) => alertOf(remark.message))];
}

async function storeAll() {
  const items = waiting();
  let stored = null;
  for (const [index, item] of items.entries()) {
    const which = `${index + 1} of ${items.length}`;
    const show = (sent) => (byId("progress").textContent = sent < 1 ? `Sending ${which}: ${Math.floor(sent * 100)}%` : `Assessing ${which}…`);
    show(0);
    try {
      stored = await store(item, show);
      item.classList.add("stored");
      item.querySelector(".outcome").replaceChildren(...outcomeOf(stored));
      item.querySelector("img").src = `/api/v1/cases/${stored.id}/thumbnail?image_id=${stored.images.at(-1).id}`;
    } catch (error) {
      item.querySelector(".outcome").replaceChildren(alertOf(error.message));
    }
  }
  const failed = waiting();
  byId("progress").textContent = `${list.children.length - failed.length} of ${list.children.length} stored.`;
  byId("onward").hidden = failed.length === list.children.length;
  if (failed.length) failed[0].scrollIntoView({ block: "center" });
  else if (list.children.length === 1) location.assign(`/cases/${stored.id}`);
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  assess.disabled = list.inert = true;
  await storeAll();
  assess.disabled = list.inert = false;
  relate();
});

for (const input of [byId("files"), byId("camera")]) {
  input.addEventListener("change", () => {
    add(input.files);
    input.value = "";
  });
}

document.addEventListener("dragover", (event) => event.preventDefault());
for (const [name, carrier] of Object.entries({ drop: "dataTransfer", paste: "clipboardData" })) {
  document.addEventListener(name, (event) => {
    // Word and Excel put a picture of the copied text beside it.
    const isTextForField = name === "paste" && event.target.name && event[carrier].getData("text/plain");
    if (event[carrier].files.length === 0 || isTextForField) return;
    event.preventDefault();
    add(event[carrier].files);
  });
}

/** The picture below must not slip into the group above, which may be another patient's. */
function takeOut(item) {
  const next = item.nextElementSibling;
  const inherited = { patient: [".of-patient", ".of-lesion"], lesion: [".of-lesion"], picture: [] }[item.dataset.relation];
  if (next && next.dataset.relation !== "patient" && inherited.length) {
    for (const part of next.dataset.relation === "lesion" ? inherited.slice(0, -1) : inherited) {
      for (const field of item.querySelector(part).elements) fieldIn(next, field.name).value = field.value;
    }
    if (next.dataset.relation === "picture" || item.dataset.relation === "patient") {
      fieldIn(next, "relation").value = item.dataset.relation;
    }
  }
  item.remove();
}

list.addEventListener("change", relate);
// Enter in one patient's field must not send the rest of the card unnamed.
list.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches("input") && list.children.length > 1) event.preventDefault();
});
list.addEventListener("click", ({ target }) => {
  if (target.matches(".remove")) takeOut(target.closest("li"));
  relate();
});
window.addEventListener("beforeunload", (event) => list.children.length > 1 && waiting().length && event.preventDefault());
relate();
