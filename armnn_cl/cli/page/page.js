"use strict";

const table = document.querySelector("#steps table");
const headings = [...table.tHead.rows[0].cells];
const rows = [...table.tBodies[0].rows];
const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
const marks = document.querySelectorAll("[data-row]");
const panel = document.getElementById("chosen");

// Numbers start with the largest, and an empty cell is last either way.
function sortBy(heading) {
  const numeric = heading.classList.contains("number");
  const before = heading.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : numeric && heading.cellIndex > 0;
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = numeric ? (a, b) => Number(a) - Number(b) || 0 : collator.compare;
  const keyed = rows.map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, key: numeric ? cell.dataset.value : cell.textContent.trim() };
  });
  keyed.sort((a, b) => (a.key === "") - (b.key === "") || (descending ? -1 : 1) * compare(a.key, b.key));
  table.tBodies[0].replaceChildren(...keyed.map(({ row }) => row));
  for (const other of headings) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
}

function filterBy(query) {
  const words = query.toLowerCase().split(/\s+/);
  rows.forEach((row, number) => (row.hidden = !words.every((word) => texts[number].includes(word))));
  for (const mark of marks) mark.classList.toggle("faded", rows[mark.dataset.row].hidden);
  document.getElementById("shown").value = rows.filter((row) => !row.hidden).length;
}

// Marks a step in every chart, and shows its row in the panel. Without a number, none is chosen.
function choose(number) {
  for (const mark of marks) mark.classList.toggle("chosen", mark.dataset.row === number);
  panel.hidden = number === undefined;
  if (panel.hidden) return;
  const facts = [...rows[number].cells].filter((cell) => cell.textContent.trim()).map((cell) => {
    const [fact, term, value] = ["div", "dt", "dd"].map((tag) => document.createElement(tag));
    term.textContent = headings[cell.cellIndex].textContent;
    value.append(...cell.cloneNode(true).childNodes);
    fact.append(term, value);
    return fact;
  });
  panel.querySelector("dl").replaceChildren(...facts);
}

function zoomTo(power) {
  const frame = document.querySelector("#timeline .frame");
  const middle = (frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth;
  frame.firstElementChild.style.width = `${100 * 2 ** power}%`;
  frame.scrollLeft = middle * frame.scrollWidth - frame.clientWidth / 2;
}

for (const heading of headings) heading.addEventListener("click", () => sortBy(heading));
document.getElementById("filter").addEventListener("input", (event) => filterBy(event.target.value));
document.getElementById("zoom")?.addEventListener("input", (event) => zoomTo(event.target.value));
panel.querySelector("button").addEventListener("click", () => choose());
document.addEventListener("keydown", (event) => event.key === "Escape" && choose());
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#kernel-"]');
  const mark = event.target.closest("[data-row]");
  if (link) document.querySelector(link.hash).open = true;
  else if (mark) choose(mark.dataset.row);
});
