"use strict";

// The pointer and the arrow keys move through a chart's values, which appear beneath it.
for (const chart of document.querySelectorAll(".chart")) {
  const readout = chart.querySelector(".readout");
  const area = chart.querySelector(".area");
  const marks = [...chart.querySelectorAll("[data-readout]")];
  const points = area ? JSON.parse(area.dataset.readouts) : marks.map((x) => [0, x.dataset.readout]);
  const rowLength = Number(chart.querySelector(".cells")?.dataset.columns ?? 1);
  let current = -1;

  const show = (index) => {
    marks[current]?.classList.remove("pointed");
    marks[index]?.classList.add("pointed");
    current = index;
    readout.textContent = points[index]?.[1] ?? readout.dataset.note;
    readout.classList.toggle("live", index in points);
    if (area) {
      const cursor = area.querySelector(".cursor");
      cursor.hidden = !(index in points);
      cursor.style.left = `${points[index]?.[0] ?? 0}%`;
    }
  };

  const point = ({ target, clientX }) => {
    if (!area) return show(marks.indexOf(target.closest("[data-readout]")));
    const box = area.getBoundingClientRect();
    const distances = points.map(([x]) => Math.abs(x - (100 * (clientX - box.left)) / box.width));
    show(distances.indexOf(Math.min(...distances)));
  };

  chart.addEventListener("pointermove", point);
  chart.addEventListener("pointerdown", point);
  chart.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && show(-1));
  chart.addEventListener("blur", () => show(-1));
  chart.addEventListener("keydown", (event) => {
    const all = points.length;
    const moves = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -rowLength, ArrowDown: rowLength, Home: -all, End: all };
    if (!(event.key in moves)) return;
    event.preventDefault();
    show(Math.max(0, Math.min(all - 1, current + moves[event.key])));
  });
}
