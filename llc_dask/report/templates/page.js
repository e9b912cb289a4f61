"use strict";

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");

  const collator = new Intl.Collator(undefined, { numeric: true });
  const order = (a, b) => {
    const [x, y] = [parseFloat(a), parseFloat(b)];
    if (heading.matches(".text") || (isNaN(x) && isNaN(y))) return sign * collator.compare(a, b);
    // Cells without a figure come last, whichever the direction.
    return isNaN(x) - isNaN(y) || sign * (x - y);
  };
  const text = (row) => row.cells[heading.cellIndex].textContent;
  body.append(...[...body.rows].sort((a, b) => order(text(a), text(b))));
}

function explainCells(area) {
  const [tip, crosshair] = ["tip", "crosshair"].map((id) => document.getElementById(id));
  const rows = [...document.getElementById("classes").tBodies[0].rows];
  const names = rows.map((row) => row.cells[1].textContent);
  const [counts, tested] = [new Map(), names.map(() => 0)];
  for (const [row, column, count] of JSON.parse(document.getElementById("counts").textContent)) {
    counts.set(`${row} ${column}`, count);
    tested[row] += count;
  }
  const side = area.width.baseVal.value;
  const cell = side / names.length;
  const index = (share) => Math.min(Math.max(Math.floor(share * names.length), 0), names.length - 1);

  area.onpointermove = area.onpointerdown = ({ clientX, clientY }) => {
    const box = area.getBoundingClientRect();
    const row = index((clientY - box.top) / box.height);
    const column = index((clientX - box.left) / box.width);
    const count = counts.get(`${row} ${column}`) ?? 0;
    const share = tested[row] ? ` (${((100 * count) / tested[row]).toFixed(1)}%)` : "";
    tip.textContent = `True: ${names[row]}\nPredicted: ${names[column]}\n${count} of ${tested[row]}${share}`;
    tip.hidden = false;
    tip.style.left = `${Math.min(clientX + 16, innerWidth - tip.offsetWidth - 24)}px`;
    tip.style.top = `${Math.min(clientY + 16, innerHeight - tip.offsetHeight - 8)}px`;
    crosshair.setAttribute(
      "d",
      `M0 ${row * cell}h${side}v${cell}H0z M${column * cell} 0h${cell}v${side}h${-cell}z`,
    );
  };
  area.onpointerleave = () => {
    tip.hidden = true;
    crosshair.removeAttribute("d");
  };
}

for (const button of document.querySelectorAll(".sortable th button")) {
  button.onclick = () => sortBy(button.parentNode);
}
document.querySelectorAll("#cells").forEach(explainCells);
