// Every chart gives its numbers under the pointer and as CSV, and is saved whole as SVG.

function save(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

function pixel({ low, high, log, pixels: [first, last] }, value) {
  return first + (((log ? Math.log10(value) : value) - low) / (high - low)) * (last - first);
}

for (const figure of document.querySelectorAll(".chart")) {
  const [picture, tip] = [figure.querySelector("svg"), figure.querySelector("output")];
  const { header, axes, series, apart } = JSON.parse(figure.querySelector("script").textContent);
  series.forEach((each, i) => { each.x ??= series[i - 1].x; });
  const place = ({ x, labels, binned }, i) => (binned ? [x[i], x[i + 1]] : [labels[i] ?? x[i]]);

  picture.addEventListener("pointermove", (event) => {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
    const nearest = series.map((each) => {
      let [index, least] = [0, Infinity];
      each.y.forEach((y, i) => {
        const across = (pixel(axes[0], each.x[i]) + pixel(axes[0], each.x[i + each.binned])) / 2 - at.x;
        const gap = y === null ? Infinity : Math.hypot(across, apart ? pixel(axes[1], y) - at.y : 0);
        if (gap < least) [index, least] = [i, gap];
      });
      return { each, index, least, up: Math.abs(pixel(axes[1], each.y[index]) - at.y) };
    });
    const shown = apart ? nearest.sort((a, b) => a.least - b.least).slice(0, 1) : nearest.sort((a, b) => a.up - b.up).slice(0, 6);
    tip.textContent = shown.map(({ each, index }) => `${each.name}, ${place(each, index).join(" to ")}: ${each.y[index]}`).join("\n");
    tip.hidden = false;
  });
  picture.addEventListener("pointerleave", () => { tip.hidden = true; });

  figure.querySelector(".save").addEventListener("click", ({ target: { value } }) => {
    const name = `${picture.ariaLabel.toLowerCase().replace(/\W+/g, "_")}.${value}`;
    if (value === "svg") save(name, "image/svg+xml", new XMLSerializer().serializeToString(picture));
    if (value !== "csv") return;
    const cell = (text) => (typeof text === "string" ? `"${text.replaceAll('"', '""')}"` : text);
    const rows = series.flatMap((each) => each.y.map((y, i) => [each.cell, ...place(each, i), y]));
    save(name, "text/csv", `\ufeff${[header, ...rows].map((row) => row.map(cell).join(",")).join("\n")}\n`);
  });
}
