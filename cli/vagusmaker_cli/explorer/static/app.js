// Shows the page that the address names, and keeps it up to date.

import { parse } from "./address.js";
import { follow } from "./api.js";
import { count, el, fill, sentence } from "./dom.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { poolPage } from "./pool.js";

const main = document.querySelector("main");
const trouble = document.querySelector("#trouble");
const PAGES = { pages: jobsPage, pool: poolPage, tasks: jobPage, jobs: jobPage };
let visit;

function open() {
  const address = parse(location.hash);
  if (address && address.base === visit?.base && visit.page.go && visit.page.element.isConnected) return visit.page.go(address);
  if (visit) {
    visit.end.abort();
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  }
  visit = { base: address?.base, end: new AbortController() };
  warn("");
  if (!address) return notFound(`the explorer has no page at ${location.hash}`);

  const page = (visit.page = PAGES[address.base.split("/")[0]](address, visit.end.signal));
  fill(main, el("p.quiet", "Reading the chain…"));
  const show = (answer) => {
    if (!page.element.isConnected) fill(main, page.element);
    warn("");
    const { id, devnet, block, has_pool } = answer.chain;
    fill(document.querySelector("#chain"), `${devnet ? "Devnet" : "Chain"} ${id} · block ${count(block)}`);
    document.querySelector("#pool").hidden = !has_pool;
    document.title = `${page.update(answer)} · VagusMaker`;
  };
  const fail = (error) =>
    error.final ? notFound(error.message) : warn(`${sentence(error.message)} Trying again; what is shown may be out of date.`);
  follow(page.path, visit.end.signal, show, fail);
}

function notFound(words) {
  document.title = "Not found · VagusMaker";
  fill(main, el("h1", "Not found"), el("p", sentence(words)), el("a", { href: "#/" }, "All jobs"));
}

function warn(words) {
  // A screen reader speaks every change.
  if (trouble.textContent !== words) trouble.textContent = words;
}

addEventListener("hashchange", open);
open();
