// Requests to the review's server. Session storage belongs to one tab and one port, so it may hold the secret.

const GONE = "the review is not answering; start `vagusmaker review --web` again, and open the address that it prints";

export const secret = {
  get: () => sessionStorage.getItem("secret"),
  set: (text) => sessionStorage.setItem("secret", text),
};

/** Returns the response's JSON, or throws an Error whose message can be shown, with the response's `status`. */
export async function call(method, path, body) {
  let response, answer;
  try {
    const headers = { Authorization: `Bearer ${secret.get()}` };
    response = await fetch(`api/${path}`, { method, headers, body: JSON.stringify(body) });
    answer = await response.json();
  } catch {
    throw new Error(GONE);
  }
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

let queue = Promise.resolve();
const readings = {};
const unsaved = () => JSON.parse(sessionStorage.getItem("unsaved")) ?? {};
export const isHolding = () => Object.keys(unsaved()).length > 0;

/** The tab holds a row's text until the server has it, so a reload at any moment loses nothing. */
export function hold(key, texts) {
  sessionStorage.setItem("unsaved", JSON.stringify({ ...unsaved(), [key]: texts }));
}

/** Sends what is held, one request at a time. Returns how the server has read the fields of each row, by key. */
export function save(isWanted = () => true) {
  const send = async () => {
    for (const [key, texts] of Object.entries(unsaved())) {
      if (isWanted(key)) readings[key] = await call("PUT", `rows/${key}`, texts);
      const { [key]: latest, ...others } = unsaved();
      if (JSON.stringify(latest) === JSON.stringify(texts)) sessionStorage.setItem("unsaved", JSON.stringify(others));
    }
    return readings;
  };
  return (queue = queue.then(send, send));
}

addEventListener("beforeunload", (event) => isHolding() && event.preventDefault());
