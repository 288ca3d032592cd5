"use strict";

const signed = (x) => (x > 0 ? "+" : "") + Number(x.toPrecision(3));
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

for (const box of document.querySelectorAll(".interactions")) {
  box.addEventListener("pointerover", ({ target }) => {
    if (target.matches("td[title]")) box.querySelector(".readout").textContent = target.title;
  });
}

for (const box of document.querySelectorAll(".story")) {
  const part = (selector) => box.querySelector(selector);
  const story = JSON.parse(part("script").textContent);
  const slider = part("input");
  const last = story.contributions.length - 1;
  // The baseline comes last and has no bar, since it would dwarf the others.
  const barred = story.contributions.map((row) => row.slice(0, -1));
  const limit = Math.max(...barred.flat().map(Math.abs)) || 1;

  function addRow(name, label, contribution, shaping, hasBar) {
    const row = part("tbody").insertRow();
    const addCell = (textContent, className = "") =>
      Object.assign(row.insertCell(), { textContent, className });
    addCell(name);
    addCell(label);
    addCell(signed(contribution), "number");
    const holder = addCell("", hasBar ? "bar" : "");
    if (hasBar) {
      const width = (50 * Math.abs(contribution)) / limit;
      Object.assign(holder.appendChild(document.createElement("div")).style, {
        width: `${width}%`,
        left: `${contribution < 0 ? 50 - width : 50}%`,
        background: contribution < 0 ? "var(--negative)" : "var(--positive)",
      });
    }
    addCell(shaping === undefined ? "" : signed(shaping), "number");
  }

  function caption(step) {
    if (step === 0) return `The start of an episode of ${story.length} steps.`;
    const taken = `Step ${step} of ${story.length}: action ${story.actions[step - 1]}, reward ${signed(story.rewards[step - 1])}.`;
    if (step < last) return taken;
    if (last < story.length) return `${taken} Later steps are not shown.`;
    return `${taken} ${story.terminated ? "The episode ends, so Φ is zero." : "The episode is cut off."}`;
  }

  function show(step) {
    const contributions = story.contributions[step];
    const shaping = story.shaping[step - 1];
    slider.value = step;
    part(".back").disabled = step === 0;
    part(".next").disabled = step === last;
    part(".caption").textContent = caption(step);
    if (story.frames.length) part(".frame").src = story.frames[step];
    part("tbody").replaceChildren();
    story.names.forEach((name, i) =>
      addRow(name, story.labels[step][i] ?? "", contributions[i], shaping?.[i], i in barred[step]),
    );
    addRow("Total", "", sum(contributions), shaping && sum(shaping), false);
  }

  slider.max = last;
  slider.addEventListener("input", () => show(slider.valueAsNumber));
  part(".back").addEventListener("click", () => show(slider.valueAsNumber - 1));
  part(".next").addEventListener("click", () => show(slider.valueAsNumber + 1));
  show(0);
}
