export const csrfHeader = { "X-CSRF-Token": document.querySelector("meta[name=csrf-token]").content };

/** Resolves to the reply's JSON, or throws an error whose message is for people. */
export async function send(method, url, body) {
  const isJson = !(body instanceof FormData);
  const headers = isJson ? { ...csrfHeader, "Content-Type": "application/json" } : csrfHeader;
  const reply = await fetch(url, { method, headers, body: isJson ? JSON.stringify(body) : body }).catch(() => {
    throw new Error("The server did not answer. Check whether this was saved before you try again.");
  });
  if (reply.status === 401) throw new Error("You have been signed out. Reload the page to sign in again.");
  const answer = await reply.json().catch(() => ({}));
  if (!reply.ok) throw new Error(answer.detail ?? `The server answered ${reply.status}.`);
  return answer;
}

export function alertOf(message) {
  return Object.assign(document.createElement("p"), { className: "alert", role: "alert", textContent: message });
}
