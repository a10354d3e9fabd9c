"use strict";
// Text from a report reaches the page through textContent only, never as markup.

function element(tag, className, text) {
  const e = document.createElement(tag);
  e.className = className;
  if (text) e.textContent = text;
  return e;
}

let transcripts;

// draw fills a diagram. The server's lifeline has clients on both sides of it
// when there are several: the first on the left, and the others on the right.
function draw(diagram) {
  transcripts ??= JSON.parse(document.getElementById("transcripts").textContent);
  const lines = transcripts[diagram.dataset.transcript - 1];
  const nameOf = (line) => line.label || "client " + line.flow;
  const names = [...new Set(lines.filter((line) => line.flow).map(nameOf))];
  const flows = new Set(lines.map((line) => line.flow).filter(Boolean));
  const wide = names.length > 1;

  const head = element("div", "lifelines");
  head.append(element("b", "left", wide || lines.some((line) => line.label) ? names[0] : "client"), element("b", "middle", "server"));
  if (wide) head.append(element("b", "right", names.length > 3 ? "other clients" : names.slice(1).join(", ")));
  diagram.classList.toggle("wide", wide);
  diagram.append(head);

  for (const line of lines) {
    const step = element("div", "step");
    const event = element("div", "event");
    event.classList.toggle("right", wide && !!line.flow && nameOf(line) !== names[0]);
    event.dataset.kind = line.kind;
    event.dataset.from = line.from || "";
    if (flows.size > 1 && line.flow) event.append(element("small", "flow", "#" + line.flow + " " + (line.label || "")));
    event.append(element("span", "", line.text || line.kind));
    if (line.breaks) {
      event.classList.add("breaks");
      event.append(element("b", "", "breaks " + line.breaks.join(", ")));
    }
    if (line.hex) {
      event.tabIndex = 0;
      event.append(element("code", "hex", line.hex.replace(/(..)(?=.)/g, "$1 ")));
    }
    const time = element("time", "", (line.at_ms / 1000).toFixed(3) + " s");
    if (line.frame) time.append(element("small", "", "frame " + line.frame));
    step.append(time, event);
    diagram.append(step);
  }
}

// sight draws the diagrams that come within a screen of being seen, so that unfolding thousands stays quick.
const sight = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting && !target.firstChild && !target.closest("details:not([open])")) draw(target);
  }
}, { rootMargin: "100% 0px" });

function drawUnfolded(details, atOnce) {
  for (const diagram of details.querySelectorAll(".diagram:empty")) {
    if (diagram.closest("details:not([open])")) continue;
    sight.unobserve(diagram);
    if (atOnce) draw(diagram);
    else sight.observe(diagram);
  }
}

const form = document.getElementById("filter");
const boxes = [...form.querySelectorAll("[name=verdict]")];
const items = [...document.querySelectorAll(".item")].map((node) => ({ node }));
const folds = [...document.querySelectorAll("details")];

// wordsOf keeps the texts of neighbouring elements apart, and leaves out the diagrams, which are drawn late.
function wordsOf(node) {
  if (node.nodeType === Node.TEXT_NODE) return node.data;
  if (node.matches(".diagram, noscript, button, .aside")) return "";
  return [node.dataset.words, ...[...node.childNodes].map(wordsOf)].join(" ");
}

// matcher finds a word. One that ends in a digit ends its number, so that MQTT-3.1.2-1 is not found in MQTT-3.1.2-10.
function matcher(word) {
  return new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") + (/\d$/.test(word) ? "(?!\\d)" : ""), "i");
}

function filter() {
  const words = form.words.value.split(/\s+/).filter(Boolean).map(matcher);
  const suite = form.suite?.value;
  const verdicts = boxes.filter((box) => box.checked).map((box) => box.value);
  const active = words.length > 0 || verdicts.length > 0;
  let shown = 0;
  for (const item of items) {
    const { node } = item;
    const show = (!suite || node.dataset.suite === suite) &&
      (verdicts.length === 0 || node.dataset.verdict.split(" ").some((v) => verdicts.includes(v))) &&
      words.every((word) => word.test(item.text ??= wordsOf(node)));
    if (node.hidden === show) node.hidden = !show;
    shown += show;
  }
  for (const group of document.querySelectorAll(".group")) {
    group.hidden = !group.querySelector(".item:not([hidden])");
    if (group.matches(".section")) group.open = active && !group.hidden;
  }
  for (const part of document.querySelectorAll(".overview")) part.hidden = active;
  document.getElementById("matches").textContent = active || suite ? shown + (shown === 1 ? " match" : " matches") : "";
  document.getElementById("nothing").hidden = shown > 0 || items.length === 0;
}

// The history keeps how the page stood, so that Back and a reload return to it.
function remember() {
  history.replaceState({
    words: form.words.value, suite: form.suite?.value, verdicts: boxes.map((box) => box.checked),
    open: folds.flatMap((details, i) => details.open ? [i] : []), scroll: scrollY,
  }, "");
}

function restore(state) {
  form.words.value = state.words;
  if (form.suite) form.suite.value = state.suite;
  boxes.forEach((box, i) => box.checked = state.verdicts[i]);
  filter();
  const open = new Set(state.open);
  folds.forEach((details, i) => details.open = open.has(i));
  if (open.size < 100) drawUnfolded(document, true);
  scrollTo(0, state.scroll);
}

// reveal unfolds what the address points at, also when the filter has hidden it.
function reveal() {
  let id = location.hash.slice(1);
  try {
    id = decodeURIComponent(id);
  } catch {
    // A stray % stands for itself.
  }
  const target = document.getElementById(id);
  if (!target) return;
  if (target.closest("[hidden]")) {
    form.reset();
    filter();
  }
  for (let e = target.closest("details"); e; e = e.parentElement.closest("details")) e.open = true;
  drawUnfolded(target, true);
  target.scrollIntoView();
}

const arrive = () => history.state ? restore(history.state) : reveal();

async function copy(button) {
  const command = button.previousElementSibling;
  getSelection().selectAllChildren(command);
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected"; // a page that is served over plain HTTP may not use the clipboard
  }
  setTimeout(() => button.textContent = "Copy", 2000);
}

let pending;
function rememberSoon() {
  clearTimeout(pending);
  pending = setTimeout(remember, 300);
}

document.body.classList.add("live");
for (const button of form.querySelectorAll("button")) button.hidden = folds.length === 0;
history.scrollRestoration = "manual";
form.addEventListener("input", () => {
  filter();
  remember();
});
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("toggle", (event) => {
  drawUnfolded(event.target, false);
  rememberSoon();
}, true);
document.addEventListener("click", ({ target }) => {
  const link = target.closest("a[href]");
  if (link) {
    clearTimeout(pending);
    remember();
    if (link.href === location.href) reveal();
  }
  if (target.matches(".copy")) copy(target);
  if (target.matches("#fold, #unfold")) folds.forEach((details) => details.open = target.id === "unfold" && !details.closest("[hidden]"));
});
addEventListener("scroll", rememberSoon, { passive: true });
addEventListener("popstate", () => {
  clearTimeout(pending);
  arrive();
});
addEventListener("beforeprint", () => drawUnfolded(document, true));
new ResizeObserver(() => document.documentElement.style.setProperty("--bar", form.offsetHeight + "px")).observe(form);
drawUnfolded(document, true);
arrive();
