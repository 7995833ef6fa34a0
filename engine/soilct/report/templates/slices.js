// The slider and the vertical sections: labels and the core's outline over the grey image.

const TALLEST = "min(700px, max(80vh, 400px))";
const HATCH = 5;

// Size a picture as the physical `width` and `height`, as far as that leaves it visible. Tell if it does.
function fitPicture(picture, width, height) {
  const ratio = Math.min(Math.max(width / height, 1 / 4), 8);
  const canvas = picture.querySelector("canvas");
  canvas.style.aspectRatio = ratio;
  picture.style.maxWidth = `calc(${TALLEST} * ${ratio})`;
  return ratio === width / height;
}

async function paint(canvas, view, palette, outline) {
  const [grey, codes] = await Promise.all([greyImage(view.grey), labelCodes(view.labels)]);
  const [height, width] = view.size;
  const overlay = new ImageData(width, height);
  const pixels = new Uint32Array(overlay.data.buffer);
  // The outline lies outside the soil, so that it hides no label.
  const reach = width > 350 ? 2 : 1;
  for (let y = 0, i = 0; y < height; y++) {
    for (let x = 0; x < width; x++, i++) {
      pixels[i] = palette[codes[i] + ((x + y) % HATCH ? 0 : 256)];
      for (let d = 1; d <= reach && !codes[i]; d++) {
        const across = (x >= d && codes[i - d]) || (x + d < width && codes[i + d]);
        if (across || (y >= d && codes[i - d * width]) || (y + d < height && codes[i + d * width])) {
          pixels[i] = outline;
        }
      }
    }
  }
  Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.putImageData(overlay, 0, 0);
  context.globalCompositeOperation = "destination-over";
  context.drawImage(grey, 0, 0);
  canvas.classList.toggle("coarse", canvas.clientWidth >= 2 * width);
}

function packed(colour, opacity) {
  return new Uint32Array(Uint8ClampedArray.of(...colour, 255 * opacity).buffer)[0];
}

// Start the viewer. `changed` gets the slice's index and the three painted canvases after each change.
function showSlices(data, changed) {
  const root = document.getElementById("slices");
  const [form, slider] = [root.querySelector(".viewer form"), root.querySelector("#depth")];
  const [main, detail] = [root.querySelector("#frame"), root.querySelector("#detail")];
  const sections = [...root.querySelectorAll(".section")];
  const canvases = [main, ...sections].map((picture) => picture.querySelector("canvas"));
  const extent = data.shape.map((side, axis) => side * data.spacing[axis]);
  let lifted = false;

  const draw = coalesced(async () => {
    const frame = data.frames[slider.value];
    const layer = form.elements.layer.value;
    // The second half holds the colours of the hatching's lines.
    const palette = new Uint32Array(512);
    for (const { key, colour, hatched, codes } of data.layers[layer] ?? []) {
      if (lifted || !form.elements[`${layer}.${key}`].checked) continue;
      const opacity = form.elements.opacity.value / 100;
      for (const code of codes) {
        palette[code] = packed(colour, opacity);
        palette[code + 256] = packed(hatched ? [255, 255, 255] : colour, opacity);
      }
    }
    const outline = packed(data.outline, form.elements.outline.checked && !lifted);
    await Promise.all([frame, ...data.sections].map((view, i) => paint(canvases[i], view, palette, outline)));
    if (detail) {
      await paint(detail.querySelector("canvas"), frame.detail, palette, outline);
      const [top, left, height, width] = [...frame.detail.origin, ...frame.detail.size].map(
        (pixels, i) => `${(100 * pixels) / data.shape[1 + (i % 2)]}%`,
      );
      Object.assign(main.querySelector(".box").style, { top, left, height, width });
    }
    for (const label of form.querySelectorAll("[data-layer]")) label.hidden = label.dataset.layer !== layer;
    for (const level of root.querySelectorAll(".level")) {
      level.style.top = `${(100 * (frame.z + 0.5)) / data.shape[0]}%`;
    }
    root.querySelectorAll("#readings td").forEach((cell, i) => { cell.textContent = frame.shares[i]; });
    root.querySelector("#place").textContent = frame.place;
    slider.setAttribute("aria-valuetext", frame.place);
    changed(frame.z, canvases);
  });

  fitPicture(main, extent[2], extent[1]);
  if (detail) {
    const [height, width] = data.frames[0].detail.size;
    fitPicture(detail, width * data.spacing[2], height * data.spacing[1]);
    main.querySelector(".box").hidden = false;
  }
  sections.forEach((picture, i) => {
    const toScale = fitPicture(picture, extent[3 - data.sections[i].axis], extent[0]);
    picture.parentNode.querySelector(".stretched").hidden = toScale;
    picture.addEventListener("click", (event) => {
      const { top, height } = picture.getBoundingClientRect();
      const gaps = data.frames.map(({ z }) => Math.abs((z + 0.5) / data.shape[0] - (event.clientY - top) / height));
      slider.value = gaps.indexOf(Math.min(...gaps));
      draw();
    });
  });
  for (const picture of detail ? [main, detail] : [main]) {
    for (const type of ["pointerdown", "pointerup", "pointerleave"]) {
      picture.addEventListener(type, () => {
        lifted = type === "pointerdown";
        draw();
      });
    }
  }
  root.querySelector(".viewer").addEventListener("input", draw);
  draw();
}
