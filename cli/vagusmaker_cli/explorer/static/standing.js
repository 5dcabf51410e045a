// Where a job, a task or a row stands, as every page shows it.

import { badge, count, counted, el, joined, link, note } from "./dom.js";

const TONES = {
  good: ["completed", "confirmed"],
  busy: ["open", "running", "resolved", "second_look"],
  warn: ["split", "paused", "stopped", "idle", "short of voters", "undecided"],
  bad: ["failed", "shut down"],
};
export const STATUSES = ["confirmed", "second_look", "resolved", "undecided", "failed", "pending", "skipped"];

const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "plain";
export const statusName = (status) => status.replace("_", " ");
export const stateBadge = (state) => badge(toneOf(state), statusName(state));
export const taskName = ({ id, pass }) => `task ${id}${pass === "roster" ? "" : ` (${pass})`}`;
export const jobName = ({ name, id }) => name ?? `Task ${id}`;

/** A task that ran to its end has not done its work while some rows have no answer. */
export function jobBadges({ state, tally, address, red_flags, is_passed_on }) {
  const hasGaps = state === "completed" && !is_passed_on && (tally.reading || tally.statuses.undecided > 0);
  return [
    hasGaps ? badge(tally.reading ? "plain" : "warn", tally.reading ? state : "needs review") : stateBadge(state),
    red_flags > 0 && [" ", link(`${address}/timeline`, badge("bad", `${count(red_flags)} red flag${red_flags > 1 ? "s" : ""}`))],
  ];
}

/** Such as "194 confirmed, 6 undecided". With the `address` of a table, each count links to its rows. */
export function tally({ statuses, reading }, address, pass) {
  if (reading) return el("span.quiet", "Counting…");
  const present = STATUSES.filter((status) => statuses[status]);
  const words = (status) => `${count(statuses[status])} ${pass === "panel" && status === "undecided" ? "passed on" : statusName(status)}`;
  const part = (status) => {
    const element = el(`span.${toneOf(status)}`);
    element.style.flexGrow = statuses[status];
    return element;
  };
  const counts = present.map((status) => (address ? link(`${address}/rows?status=${status}`, words(status)) : el("span", words(status))));
  return [el("div.tally", present.length ? joined(counts, ", ") : "None yet"), el("div.bar", present.map(part))];
}

export const ownTally = (job) => tally(job.tally, job.has_table && job.address, job.address.startsWith("tasks/") && job.passes[0].pass);

/** Such as "3 × llama3, qwen". Seats with the same model have names that end in -1, -2 and so on. */
export function modelNames(models) {
  const stem = (name) => name.replace(/-\d+$/, "");
  const isNumbered = (name) => [1, 2].every((number) => models.includes(`${stem(name)}-${number}`));
  const groups = Map.groupBy(models, (name) => (isNumbered(name) ? stem(name) : name));
  return [...groups].map(([name, each]) => (each.length > 1 ? `${each.length} × ${name}` : name)).join(", ");
}

/** What the models cost, where this home called them, and otherwise what the bounty has paid. */
export function cost({ calls, tokens, dollars, paid }) {
  if (calls === null) return [paid, note("of bounty paid")];
  return [dollars ?? counted(calls, "call"), note(joined([dollars && counted(calls, "call"), tokens > 0 && `${count(tokens)} tokens`], ", "))];
}

export function brake({ allowance }) {
  if (allowance === 0) return badge("bad", "stopped");
  return allowance === 100 ? "released" : badge("warn", `slowed to ${allowance}%`);
}
