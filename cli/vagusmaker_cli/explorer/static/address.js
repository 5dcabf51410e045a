// What the address after the # names.

const NUMBER = String.raw`\d{1,3}(?:,\d{3}){1,4}|\d{1,15}`;
const PATHS = new RegExp(
  String.raw`^(?:|pages/(?<list>${NUMBER})|(?<pool>pool)|(?:tasks/(?<task>${NUMBER})|jobs/(?<job>[0-9a-f]{32}))` +
    String.raw`(?:/(?<section>rows|steps|timeline|voters)(?:/(?<item>${NUMBER}))?)?)$`,
);

/** Null if it names no page. A link that was pasted from a sentence may end in that sentence's punctuation. */
export function parse(hash) {
  const [, path, query = ""] = hash.replace(/[.,;:!)\]>]+$/, "").match(/^#?\/?([^?]*)(?:\?(.*))?$/s);
  const found = path.replace(/%2C/gi, ",").replace(/\/+$/, "").match(PATHS)?.groups;
  const number = (digits) => digits && Number(digits.replaceAll(",", ""));
  if (!found || (found.job && found.section === "steps") || (found.item && !["rows", "steps"].includes(found.section))) return null;
  const base = found.task ? `tasks/${number(found.task)}` : found.job ? `jobs/${found.job}` : found.pool ?? `pages/${number(found.list) ?? 1}`;
  return { base, section: found.section, item: number(found.item), query: new URLSearchParams(query) };
}

/** A closing full stop in a query is escaped, so that `parse` keeps it. */
export const withQuery = (path, query) => (query.size ? `${path}?${query}`.replace(/\.$/, "%2E") : path);

export function changed(query, values) {
  const copy = new URLSearchParams(query);
  for (const [name, value] of Object.entries(values)) value ? copy.set(name, value) : copy.delete(name);
  return copy;
}

/** Names what the page now shows, with no new entry in the history. */
export const rename = (path) => history.replaceState(null, "", `#/${path}`);
