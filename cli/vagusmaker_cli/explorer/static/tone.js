// The VTI over time, and the pauses.

import { axis, chart, colour, stepped } from "./chart.js";
import { card, el, live, moment, sentence } from "./dom.js";

const [BRAKE_OVER, PAUSE_FROM] = [30, 70];
const [MINUTE, HOUR, DAY] = [60, 3600, 86400];
const TICKS = [1, MINUTE].flatMap((unit) => [1, 2, 5, 10, 30].map((each) => each * unit))
  .concat([1, 3, 6, 12].map((each) => each * HOUR), [1, 2, 7, 30, 90, 365].map((each) => each * DAY));

export function toneCard(signal) {
  const [standing, oracle, box] = [el("p"), el("p.quiet"), el("div.chart")];
  let tone;
  const plot = chart(box, 150, options(() => tone), signal);
  const showStanding = live(standing, ({ latest, highest, isRunning }) => {
    if (latest) return [el("strong", `The VTI is ${latest.vti}.`), " ", sentence(latest.reason)];
    if (highest === 0) return "The oracle has posted no reading above 0 on this task.";
    return `${isRunning ? "The VTI is back at 0" : "The task is over"}. The highest reading was ${highest}.`;
  });
  const showOracle = live(oracle, (heard) => heard && [
    `The oracle's last heartbeat was on ${moment(heard.time)}, with a VTI of ${heard.vti} for the whole system. `,
    heard.silent && el("strong", "The oracle is offline, so every task is slowed."),
  ]);
  const key = el("p.quiet", `The Vagal Tone Indicator (VTI) slows the task above ${BRAKE_OVER}, and pauses it at ${PAUSE_FROM}. Pauses are shaded.`);
  return {
    element: card("VTI", standing, box, key, oracle),
    update(answer) {
      tone = answer;
      // A reading holds until the next one.
      const points = [[tone.since, 0], ...tone.readings, [tone.until, tone.readings.at(-1)?.[1] ?? 0]];
      const levels = points.map(([, vti]) => vti);
      const highest = Math.max(...levels);
      showStanding({ latest: tone.latest, highest, isRunning: tone.oracle !== null });
      showOracle(tone.oracle);
      plot([points.map(([time]) => time), levels], `The VTI over time. Its highest was ${highest}.`);
    },
  };
}

function options(tone) {
  const shadePauses = (plot) => {
    const { top, height } = plot.bbox;
    plot.ctx.fillStyle = colour("warn-wash")();
    for (const [start, end] of tone().pauses) {
      const place = (time) => plot.valToPos(Math.min(Math.max(time, tone().since), tone().until), "x", true);
      const [left, right] = [place(start), place(end ?? tone().until)];
      plot.ctx.fillRect(left, top, Math.max(right - left, 2), height);
    }
  };
  const times = (plot, ticks, _axis, _space, seconds) => {
    const clock = { hour: "2-digit", minute: "2-digit", ...(seconds < MINUTE && { second: "2-digit" }) };
    const format = seconds < DAY ? clock : { day: "numeric", month: "short" };
    return ticks.map((tick) => new Date(1000 * tick).toLocaleString("en-GB", format));
  };
  return {
    padding: [8, 32, 0, 0],
    scales: { x: { range: () => [tone().since, tone().until] }, y: { range: [-2, 102] } },
    axes: [
      axis({ space: 90, size: 28, incrs: TICKS, values: times, grid: { show: false } }),
      axis({ size: 36, splits: [0, BRAKE_OVER, PAUSE_FROM, 100] }),
    ],
    series: [{}, { stroke: colour("accent"), width: 2, paths: stepped, points: { show: false } }],
    hooks: { drawClear: [shadePauses] },
  };
}
