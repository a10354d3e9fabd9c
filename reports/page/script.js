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
  const lines = transcripts[diagram.dataset.transcript];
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

function drawUnfolded(root) {
  for (const diagram of root.querySelectorAll(".diagram:empty")) {
    if (diagram.closest("details").open) draw(diagram);
  }
}

const form = document.getElementById("filter");
const items = [...document.querySelectorAll(".item")].map((node) => ({ node }));

function filter() {
  const words = form.words.value.toLowerCase().split(/\s+/).filter(Boolean);
  const suite = form.suite?.value;
  const verdicts = [...form.querySelectorAll("[name=verdict]:checked")].map((box) => box.value);
  const active = words.length > 0 || verdicts.length > 0;
  let shown = 0;
  for (const item of items) {
    const { node } = item;
    const show = (!suite || node.dataset.suite === suite) &&
      (verdicts.length === 0 || node.dataset.verdict.split(" ").some((v) => verdicts.includes(v))) &&
      words.every((word) => (item.text ??= node.textContent.toLowerCase()).includes(word));
    if (node.hidden === show) node.hidden = !show;
    shown += show;
  }
  for (const group of document.querySelectorAll(".group")) {
    group.hidden = !group.querySelector(".item:not([hidden])");
    if (group.matches(".section")) group.open = active && !group.hidden;
  }
  document.getElementById("nothing").hidden = shown > 0 || items.length === 0;
}

// reveal unfolds what a link points at, also when the filter has hidden it.
function reveal(hash) {
  const target = document.getElementById(decodeURIComponent(hash.slice(1)));
  if (!target) return;
  if (target.closest("[hidden]")) {
    form.reset();
    filter();
  }
  for (let e = target.closest("details"); e; e = e.parentElement.closest("details")) e.open = true;
  target.scrollIntoView();
}

form.hidden = false;
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("toggle", (event) => drawUnfolded(event.target), true);
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (link) reveal(link.hash);
});
drawUnfolded(document);
if (location.hash) reveal(location.hash);
