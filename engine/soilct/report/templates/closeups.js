// Views at full resolution, to zoom and pan, with the grey value under the pointer.

function showCloseups(data) {
  const root = document.getElementById("closeups");
  const [form, canvas, reading] = ["form", "canvas", "output"].map((tag) => root.querySelector(tag));
  const [grey, overlay] = [document.createElement("canvas"), document.createElement("canvas")];
  const tall = data.spacing[1] / data.spacing[2];
  // The voxel at the middle of the canvas, and the canvas's pixels for each column.
  let [view, shades, codes, middle, zoom, painted] = [null, null, null, [0, 0], 1, ""];

  const colour = async () => {
    const chosen = data.closeups[form.elements.view.value];
    const [height, width] = chosen.size;
    if (chosen !== view) {
      const image = await greyImage(chosen.grey);
      codes = await labelCodes(chosen.labels);
      for (const layer of [grey, overlay]) Object.assign(layer, { width, height });
      const context = grey.getContext("2d", { willReadFrequently: true });
      context.drawImage(image, 0, 0);
      const read = context.getImageData(0, 0, width, height).data;
      shades = new Uint8Array(width * height).map((_, i) => read[4 * i]);
      const palette = new Uint32Array(256);
      for (const each of data.layers.phases) for (const code of each.codes) palette[code] = packed(each.colour, 1);
      const labels = new ImageData(width, height);
      new Uint32Array(labels.data.buffer).set(new Uint32Array(codes).map((code) => palette[code]));
      overlay.getContext("2d").putImageData(labels, 0, 0);
      [view, middle, zoom] = [chosen, [height / 2, width / 2], Math.min(canvas.width / width, canvas.height / height / tall)];
    }
    const [level, span] = [form.elements.level.valueAsNumber, 2 ** -form.elements.contrast.valueAsNumber];
    const wanted = [view.grey, level, span].join();
    if (wanted === painted) return;
    const table = new Uint32Array(256).map((_, shade) => {
      const scaled = (raw(shade) - data.air) / (data.matrix - data.air);
      return packed(Array(3).fill(255 * ((scaled - level) / span + 0.5)), 1);
    });
    const image = new ImageData(width, height);
    new Uint32Array(image.data.buffer).set(new Uint32Array(shades).map((shade) => table[shade]));
    grey.getContext("2d").putImageData(image, 0, 0);
    painted = wanted;
  };
  const raw = (shade) => view.range[0] + (shade / 255) * (view.range[1] - view.range[0]);

  const draw = coalesced(async () => {
    await colour();
    const context = canvas.getContext("2d");
    context.reset();
    context.fillRect(0, 0, canvas.width, canvas.height);
    context.imageSmoothingEnabled = zoom < 1;
    context.setTransform(zoom, 0, 0, zoom * tall, canvas.width / 2 - zoom * middle[1], canvas.height / 2 - zoom * tall * middle[0]);
    context.drawImage(grey, 0, 0);
    context.globalAlpha = form.elements.labels.value / 100;
    context.drawImage(overlay, 0, 0);
  });

  const under = ({ offsetX, offsetY }) => {
    const scale = canvas.width / canvas.clientWidth;
    return [middle[0] + (offsetY * scale - canvas.height / 2) / zoom / tall, middle[1] + (offsetX * scale - canvas.width / 2) / zoom];
  };
  const magnify = (times, fixed = middle) => {
    const to = Math.min(Math.max(zoom * times, 0.1), 64);
    middle = middle.map((at, axis) => fixed[axis] + ((at - fixed[axis]) * zoom) / to);
    zoom = to;
    draw();
  };
  const pan = (down, right) => {
    middle = [middle[0] + down / zoom / tall, middle[1] + right / zoom].map((at, axis) => Math.min(Math.max(at, 0), view.size[axis]));
    draw();
  };
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    magnify(2 ** (-Math.sign(event.deltaY) / 3), under(event));
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!view) return;
    const scale = canvas.width / canvas.clientWidth;
    if (event.buttons) pan(-event.movementY * scale, -event.movementX * scale);
    const [y, x] = under(event).map(Math.floor);
    if (y < 0 || x < 0 || y >= view.size[0] || x >= view.size[1]) return;
    const [shade, code] = [shades[y * view.size[1] + x], codes[y * view.size[1] + x]];
    const phase = code ? (data.layers.phases.find((each) => each.codes.includes(code))?.name ?? "Matrix") : "Outside";
    const about = view.exact ? "" : ({ 0: "at most ", 255: "at least " }[shade] ?? "about ");
    reading.textContent = `Row ${view.origin[0] + y}, column ${view.origin[1] + x}: grey ${about}${+raw(shade).toPrecision(3)}, ${phase.toLowerCase()}`;
  });
  canvas.addEventListener("keydown", (event) => {
    const steps = { ArrowUp: [-60, 0], ArrowDown: [60, 0], ArrowLeft: [0, -60], ArrowRight: [0, 60] }[event.key];
    if (steps) event.preventDefault();
    if (steps) pan(...steps);
  });
  for (const button of form.querySelectorAll("button")) button.addEventListener("click", () => magnify(+button.value));
  form.addEventListener("input", draw);
  draw();
}
