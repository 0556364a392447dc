// What every page does: show times by the reader's clock, and send `data-api` forms to the REST API.
import { alertOf, send } from "./api.js";

const onTheClock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const relative = new Intl.RelativeTimeFormat("en");
const MINUTES_IN = { day: 1440, hour: 60, minute: 1 };

function ago(moment) {
  const minutes = (Date.now() - moment) / 60_000;
  const unit = Object.keys(MINUTES_IN).find((name) => minutes >= MINUTES_IN[name]);
  return unit ? relative.format(-Math.floor(minutes / MINUTES_IN[unit]), unit) : "just now";
}

for (const time of document.querySelectorAll("time[datetime]")) {
  const moment = new Date(time.dateTime);
  time.textContent = "ago" in time.dataset ? ago(moment) : onTheClock.format(moment);
}

const forms = [...document.querySelectorAll("form[data-api]")];
const asLoaded = new Map(forms.map((form) => [form, new FormData(form)]));

function fieldsOf(form, method) {
  const fields = {};
  for (const field of form.elements) {
    if (!field.name || (["radio", "checkbox"].includes(field.type) && !field.checked)) continue;
    const isUntouched = method === "PATCH" && field.value === asLoaded.get(form).get(field.name);
    if (field.type !== "hidden" && (isUntouched || field.getClientRects().length === 0)) continue;
    fields[field.name] = field.type === "checkbox" ? [...(fields[field.name] ?? []), field.value] : field.value;
  }
  return fields;
}

async function submit(event) {
  event.preventDefault();
  const { currentTarget: form, submitter } = event;
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  form.querySelector(".alert")?.remove();
  const [method, url] = form.dataset.api.split(" ");
  try {
    const isFile = form.enctype === "multipart/form-data";
    const answer = await send(method, url, isFile ? new FormData(form) : fieldsOf(form, method));
    form.dispatchEvent(new Event("saved"));
    const then = submitter?.dataset.then ?? form.dataset.then;
    if (!form.dataset.show) return then ? location.assign(then) : location.reload();
    form.querySelector("output").value = answer[form.dataset.show];
  } catch (error) {
    // What was typed stays, so that nothing has to be typed again.
    form.append(alertOf(error.message));
    form.lastChild.scrollIntoView({ block: "nearest" });
  }
  form.ariaBusy = null;
}

for (const form of forms) form.addEventListener("submit", submit);

// Going back must show neither the last patient's details in a form, nor a case as it was.
window.addEventListener("pageshow", (event) => event.persisted && location.reload());
