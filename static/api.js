export const csrfHeader = { "X-CSRF-Token": document.querySelector("meta[name=csrf-token]").content };

/** Resolves to the reply's JSON, or throws an error whose message is for people. */
export async function send(method, url, body, onProgress) {
  const isJson = !(body instanceof FormData);
  // Unlike `fetch`, it tells how much of a large file has gone.
  const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
  request.open(method, url);
  const headers = isJson ? { ...csrfHeader, "Content-Type": "application/json" } : csrfHeader;
  for (const header of Object.entries(headers)) request.setRequestHeader(...header);
  request.upload.onprogress = ({ loaded, total }) => onProgress?.(loaded / total);
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(isJson ? JSON.stringify(body) : body);
  });
  const { status, response } = request;
  if (!status) throw new Error("The server did not answer. Check whether this was saved before you try again.");
  if (status === 401) throw new Error("You have been signed out. Reload the page to sign in again.");
  if (status >= 400) throw new Error(response?.detail ?? `The server answered ${status}.`);
  return response ?? {};
}

export function alertOf(message) {
  return Object.assign(document.createElement("p"), { className: "alert", role: "alert", textContent: message });
}
