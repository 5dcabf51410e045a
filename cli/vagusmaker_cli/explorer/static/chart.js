// A uPlot chart that fits its box and takes the page's colours.

// It is larger than all the rest of the page, so it is loaded only when a chart comes into view.
let uPlot;

/** A canvas cannot use CSS variables, so colours are looked up at each drawing. */
export const colour = (name) => () => getComputedStyle(document.body).getPropertyValue(`--${name}`);
export const stepped = (...series) => uPlot.paths.stepped({ align: 1 })(...series);

export function axis(options) {
  const line = { stroke: colour("line"), width: 1 };
  return { stroke: colour("quiet"), font: "12px system-ui", grid: line, ticks: { show: false }, ...options };
}

/** A function that plots data in `box`, until `signal` aborts. A label says the same to a screen reader. */
export function chart(box, height, options, signal) {
  const size = () => ({ width: box.clientWidth, height });
  let plot, latest;
  const sight = new IntersectionObserver(async (changes) => {
    if (!changes.some((change) => change.isIntersecting)) return;
    sight.disconnect();
    ({ default: uPlot } = await import("./uplot/uPlot.esm.js"));
    if (!signal.aborted) plot = new uPlot({ ...size(), legend: { show: false }, cursor: { show: false }, ...options }, latest, box);
  });
  sight.observe(box);
  const resizes = new ResizeObserver(() => box.clientWidth && plot?.setSize(size()));
  resizes.observe(box);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot?.redraw(false), { signal });
  signal.addEventListener("abort", () => {
    sight.disconnect();
    resizes.disconnect();
    plot?.destroy();
  });
  box.setAttribute("role", "img");
  box.style.height = `${height}px`;
  return (data, label) => {
    box.setAttribute("aria-label", label);
    latest = data;
    plot?.setData(data);
  };
}
