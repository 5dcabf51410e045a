// What happened, newest first, each event linked to its step.

import { badge, card, clip, el, joined, link, moment } from "./dom.js";

export function timeline(events, namesTasks, more) {
  const item = ({ tone, title, detail, time, task, step, place }) => {
    const where = [namesTasks && link(`tasks/${task}`, `task ${task}`), step !== null && link(`tasks/${task}/steps/${step}`, place)];
    return el("li", el("div.title", badge(tone, title), el("span", joined(where, ", ")), el("span.quiet", moment(time))), el("p", clip(detail)));
  };
  return card("Timeline", el("ol.timeline", events.map(item)), more);
}
