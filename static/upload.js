import { csrfHeader } from "./csrf.js";

const form = document.querySelector("#upload");
const input = form.elements.image;
const [preview, prompt, problem, assess] = ["preview", "prompt", "problem", "assess"].map((id) =>
  document.getElementById(id),
);
const invitation = [...prompt.childNodes];

function say(message) {
  problem.textContent = message;
  problem.hidden = !message;
}

function refusal(files) {
  const { megabytes } = form.dataset;
  if (files.length > 1) return `That is ${files.length} files. A case takes one picture at a time.`;
  if (files[0]?.size > megabytes * 1e6) return `The file is larger than the limit of ${megabytes} MB.`;
  return "";
}

function choose(files) {
  const refused = refusal(files);
  // After a refusal nothing stays chosen, or an earlier picture could be sent in its place.
  input.files = refused ? new DataTransfer().files : files;
  say(refused);
  URL.revokeObjectURL(preview.src);
  preview.hidden = true;
  const [file] = input.files;
  prompt.replaceChildren(...(file ? [file.name] : invitation));
  if (file) {
    preview.src = URL.createObjectURL(file);
    assess.focus();
  }
}

async function send() {
  const reply = await fetch(form.action, { method: "POST", body: new FormData(form), headers: csrfHeader });
  if (reply.status === 401) return "You have been signed out. Reload the page to sign in again.";
  const answer = await reply.json();
  if (!reply.ok) return answer.detail;
  location.assign(`/cases/${answer.id}`);
  return "";
}

// A browser cannot show every format that the server reads; the file's name then stands alone.
preview.addEventListener("load", () => (preview.hidden = false));
input.addEventListener("change", () => choose(input.files));

document.addEventListener("dragover", (event) => event.preventDefault());
for (const [name, carrier] of Object.entries({ drop: "dataTransfer", paste: "clipboardData" })) {
  document.addEventListener(name, (event) => {
    // Word and Excel put a picture of the copied text beside it.
    const isTextForField = name === "paste" && event.target.type === "text" && event[carrier].getData("text/plain");
    if (event[carrier].files.length === 0 || isTextForField) return;
    event.preventDefault();
    choose(event[carrier].files);
  });
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  assess.disabled = true;
  const failure = await send().catch(() => "The server did not answer. Look in Cases before you send this again.");
  say(failure);
  assess.disabled = !failure;
});

// Going back must not bring the last patient's details to the next picture.
window.addEventListener("pageshow", (event) => event.persisted && location.reload());
