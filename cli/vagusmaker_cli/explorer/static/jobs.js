// The front page: every job, newest first.

import { card, clip, el, joined, link, live, note, pager, sentence, table } from "./dom.js";
import { cost, jobBadges, jobName, modelNames, ownTally, taskName } from "./standing.js";
import { waiting } from "./waiting.js";

export function jobsPage({ base }) {
  const [contract, alerts, list] = [el("p.quiet"), el("div"), el("div")];
  const go = (number) => (location.hash = `#/pages/${number}`);
  const showContract = live(contract, (address) => ["Contract ", el("code", address)]);
  const showWaiting = live(alerts, waiting);
  const showJobs = live(list, ({ jobs, pages }) => card("Newest first", rows(jobs), pager("Pages of jobs", Number(base.split("/")[1]), pages, go)));
  return {
    path: () => base,
    element: el("div", el("div.title", el("h1", "Jobs")), contract, alerts, list),
    update({ chain, waiting, jobs, pages }) {
      showContract(chain.contract);
      showWaiting(waiting);
      showJobs({ jobs, pages });
      return "Jobs";
    },
  };
}

function rows(jobs) {
  if (jobs.length === 0) return el("p", "There are no jobs yet. ", el("code", "vagusmaker demo"), " makes one.");
  const row = (job) => [
    [el("strong", link(job.address, el("bdi", jobName(job)))), note(clip(job.prompt || job.about || "")), tasks(job)],
    [jobBadges(job), job.why && note(clip(sentence(job.why)))],
    [ownTally(job)],
    job.models.length ? clip(modelNames(job.models)) : el("span.quiet", "Not known"),
    cost(job),
  ];
  return el("div.jobs", table(["Job", "State", "Answers", "Models", "Cost"], jobs.map(row)));
}

function tasks({ name, passes }) {
  return (name || passes[0].pass !== "roster") && note(joined(passes.slice(-4).map(taskName), ", "), passes.length > 4 && ", and earlier ones");
}
