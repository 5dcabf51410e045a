// Requests to the explorer's server.

const POLL_MS = 2000;
const READING_MS = 200;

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

/** Keeps asking for `path()` while the tab is in view, until `signal` aborts or there is no such page. */
export async function follow(path, signal, onAnswer, onError) {
  while (!signal.aborted) {
    const answer = await get(path()).catch((error) => error);
    if (signal.aborted) return;
    (answer instanceof Error ? onError : onAnswer)(answer);
    if (answer.final) return;
    // The server reads a long task a slice at a time.
    do await new Promise((wake) => setTimeout(wake, answer.reading ? READING_MS : POLL_MS));
    while (document.hidden && !signal.aborted);
  }
}

/**
 * `ask(path)` fetches a path. One request runs at a time, and only the latest path is reported, as an answer or as
 * `{ error }`. `refresh(version)` asks again if the version is new or the last request failed.
 */
export function newestOnly(signal, show) {
  let wanted, seen;
  let [busy, stale, failed] = [false, false, false];
  async function ask(path) {
    [wanted, stale] = [path, true];
    if (busy) return;
    busy = true;
    while (stale && !signal.aborted) {
      const asked = wanted;
      stale = false;
      const answer = await get(asked).catch((error) => ({ error: error.message }));
      if (asked !== wanted || signal.aborted) continue;
      failed = "error" in answer;
      stale ||= Boolean(answer.reading);
      show(answer);
    }
    busy = false;
  }
  function refresh(version) {
    const isNew = seen !== undefined && seen !== String(version);
    seen = String(version);
    if (wanted && (isNew || failed)) ask(wanted);
  }
  return { ask, refresh };
}
