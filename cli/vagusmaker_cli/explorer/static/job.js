// The page of a job, or of one task. Its address picks what the main card shows: the rows, one row or one step.

import { parse } from "./address.js";
import { get } from "./api.js";
import { badge, button, capital, card, clip, count, counted, decimal, el, facts, fill, joined, link, live, note, sentence, table, text } from "./dom.js";
import { rowCard } from "./row.js";
import { rowsCard } from "./rows.js";
import { brake, cost, jobBadges, jobName, modelNames, ownTally, stateBadge, tally, taskName } from "./standing.js";
import { stepper } from "./stepper.js";
import { timeline } from "./timeline.js";
import { toneCard } from "./tone.js";
import { voters } from "./voters.js";
import { waiting } from "./waiting.js";

const PASSES = { panel: "Panel", roster: "Whole roster", "second look": "Second look" };

// A main card is made afresh when this changes, as it does when a run ends or the evidence turns up.
const shape = ({ job }) => `${job.has_table} ${job.tally.unit}`;

export function jobPage(address, signal) {
  const { base } = address;
  const isTask = base.startsWith("tasks/");
  const [top, alerts, middle, details, history, roster] = Array.from({ length: 6 }, () => el("div"));
  const tone = toneCard(signal);
  let eventPages = 1;
  let answer, view;
  const path = () => `${base}?page=${eventPages}`;
  const more = () => button("Show earlier events", () => (eventPages++, get(path()).then(showTimeline, () => {})));
  const showTop = live(top, (job) => heading(job, base, isTask));
  const showWaiting = live(alerts, waiting);
  const showDetails = live(details, (job) => [passes(job, isTask), job.prompt && card("Prompt", text(job.prompt))]);
  const drawTimeline = live(history, ({ events, total, passes }) => timeline(events, passes > 1, events.length < total && more()));
  const showTimeline = (page) => drawTimeline({ events: page.timeline, total: page.events, passes: page.job.passes.length });
  const showVoters = live(roster, voters);

  function showView() {
    const { section, item } = address;
    const isSteps = section === "steps" || !answer.job.has_table;
    const make = isSteps ? stepper : item === undefined ? rowsCard : rowCard;
    const isAside = section === "timeline" || section === "voters";
    if (!view || view.shape !== shape(answer) || (view.make !== make && !isAside)) {
      view?.end.abort();
      const end = new AbortController();
      view = { make, end, shape: shape(answer), ...make(base, answer.job, AbortSignal.any([signal, end.signal])) };
      fill(middle, view.element);
      view.go(address);
    } else if (!isAside) {
      view.go(address);
    }
    view.update(answer);
    return section && ({ timeline: history, voters: roster }[section] ?? middle);
  }

  function reveal(target) {
    if (!target) return;
    if (!target.contains(document.activeElement)) {
      target.tabIndex = -1;
      target.focus({ preventScroll: true });
    }
    const { top } = target.getBoundingClientRect();
    if (top < 0 || top > innerHeight * 0.6) target.scrollIntoView();
  }

  return {
    path,
    element: el("div.job", top, alerts, middle, el("div.columns", history, el("div", details, tone.element)), roster),
    go(next) {
      address = next;
      reveal(showView());
    },
    update(next) {
      const isFirst = !answer;
      answer = next;
      // The main card comes first, so that the server works on its request while the rest is drawn.
      if (view && view.shape !== shape(answer)) address = parse(location.hash);
      const target = view?.shape === shape(answer) ? view.update(answer) : showView();
      showTop(answer.job);
      showWaiting(answer.waiting);
      showDetails(answer.job);
      showTimeline(answer);
      showVoters(answer.roster);
      tone.update(answer.tone);
      // A split's commands are above its step, and must not be scrolled away.
      if (isFirst && !(address.section === "steps" && answer.waiting.length)) reveal(target);
      return jobName(answer.job);
    },
  };
}

function heading(job, base, isTask) {
  const task = job.passes.at(-1);
  const about = [
    isTask && job.name && `Task ${job.id}`,
    isTask && task.pass !== "roster" && PASSES[task.pass],
    job.about,
    !isTask && ["Answered in ", joined(job.passes.map((each) => link(`tasks/${each.id}`, taskName(each))), ", ")],
    job.whole && link(job.whole, "See the whole job"),
  ];
  const sections = [
    job.has_table && link(`${base}/rows`, capital(`${job.tally.unit}s`)),
    isTask && link(`${base}/steps`, job.has_table ? "Latest votes" : "Steps"),
    link(`${base}/timeline`, "Timeline"),
    link(`${base}/voters`, "Voters"),
  ];
  return [
    el("div.title", el("h1", el("bdi", jobName(job))), jobBadges(job), job.simulated && badge("plain", "simulated voters"), el("nav.sections", { "aria-label": "Sections" }, sections)),
    about.some(Boolean) && el("p.quiet", joined(about, " · ")),
    job.prompt && el("p.quiet.asks", clip(job.prompt)),
    job.why && el(`p.notice${job.state === "failed" ? ".flag" : ""}`, sentence(job.why)),
    el(
      "div.figures",
      facts(
        [capital(`${job.tally.unit}s`), ownTally({ ...job, address: base })],
        ["Models", job.models.length ? clip(modelNames(job.models)) : el("span.quiet", "No evidence has been read")],
        ["Cost", cost(job)],
        ["Rule", `Lead ${decimal(task.lead)}, k ${decimal(task.k)}`, note(`at most ${counted(task.max_rounds, "round")}`)],
      ),
    ),
  ];
}

function passes({ passes, others, has_table }, isTask) {
  const links = others.length > 0 && el(
    "p.quiet",
    isTask ? "The job's other tasks: " : "Tasks of earlier runs, on which no answer rests now: ",
    joined(others.map((id) => link(`tasks/${id}`, `task ${id}`)), ", "),
  );
  if (isTask) return card("Terms", terms(passes[0]), links);
  const row = (task) => [
    [link(`tasks/${task.id}`, `Task ${task.id}`), " ", stateBadge(task.state), note(`${PASSES[task.pass]}, ${counted(task.models.length, "model")}`)],
    tally(task.tally, has_table && `tasks/${task.id}`, task.pass),
    task.paid,
  ];
  return card("Passes", table(["Pass", "Answers", "Paid"], passes.map(row)), note("Here, rows that ask the same question count once."), links);
}

function terms(task) {
  return el("div.terms", facts(
    ["Paid for by", el("code", task.payer)],
    ["Seats", task.pooled ? ["drawn from ", link("pool", "the pool")] : "chosen by the sponsor"],
    ["Bounty", task.bounty],
    ["Votes", task.relay ? "relayed" : "direct"],
    task.ended ? ["Refunded", task.refunded] : ["Bounty left", task.unspent],
    !task.ended && ["Brake", brake(task), task.allowance > 0 && note(`up to ${count(task.max_steps)} steps a window`)],
  ));
}
