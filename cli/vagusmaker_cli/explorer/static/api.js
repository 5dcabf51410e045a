// Requests to the explorer's server.

const POLL_MS = 2000;

/** Returns the response's JSON, or throws an Error whose message can be shown to the user. */
export async function get(path) {
  let response, answer;
  try {
    response = await fetch(`api/${path}`);
    answer = await response.json();
  } catch {
    throw new Error("the explorer is not answering; check that `vagusmaker explore` is still running");
  }
  if (!response.ok) throw Object.assign(new Error(answer.error), { final: response.status === 404 });
  return answer;
}

/** Keeps asking for `path` while the tab is in view, until `signal` aborts or there is no such page. */
export async function follow(path, signal, onAnswer, onError) {
  while (!signal.aborted) {
    const answer = await get(path).catch((error) => error);
    if (signal.aborted) return;
    (answer instanceof Error ? onError : onAnswer)(answer);
    if (answer.final) return;
    do await new Promise((wake) => setTimeout(wake, POLL_MS));
    while (document.hidden && !signal.aborted);
  }
}

/** Returns a function that fetches a path. One request runs at a time, and only the latest path is reported. */
export function newestOnly(onAnswer, onError) {
  let wanted;
  let busy = false;
  return async (path) => {
    wanted = path;
    if (busy) return;
    busy = true;
    let asked, answer;
    while (asked !== wanted) answer = await get((asked = wanted)).catch((error) => error);
    busy = false;
    (answer instanceof Error ? onError : onAnswer)(answer);
  };
}
