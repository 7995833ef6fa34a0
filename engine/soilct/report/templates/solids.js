// One class in 3D: its surface voxels, splatted into a depth buffer. It needs no WebGL.

// A voxel with fewer of its 26 neighbours in the class is a speck.
const SPECK = 9;

// Return the class's surface voxels, as z, y, x and an outward normal, in the first `rows` rows of a block.
function surface(codes, [depth, height, width], wanted, rows, hideSpecks) {
  const line = width + 2;
  const plane = line * (height + 2);
  const member = new Uint8Array(256);
  for (const code of wanted) member[code] = 1;
  let solid = new Uint8Array(plane * (depth + 2));
  for (let z = 0; z < depth; z++) {
    for (let y = 0; y < rows; y++) {
      const [from, to] = [(z * height + y) * width, (z + 1) * plane + (y + 1) * line + 1];
      for (let x = 0; x < width; x++) solid[to + x] = member[codes[from + x]];
    }
  }
  const density = (voxels) => [1, line, plane].reduce((sums, step) => {
    const wider = new Uint8Array(sums.length);
    for (let i = 0; i < sums.length; i++) {
      wider[i] = sums[i] + (i >= step ? sums[i - step] : 0) + (i + step < sums.length ? sums[i + step] : 0);
    }
    return wider;
  }, voxels);
  let near = density(solid);
  if (hideSpecks) {
    solid = solid.map((inside, i) => inside && near[i] > SPECK);
    near = density(solid);
  }
  const points = [];
  for (let i = plane; i < solid.length - plane; i++) {
    if (!solid[i] || near[i] === 27) continue;
    const [z, y, x] = [Math.floor(i / plane), Math.floor((i % plane) / line), i % line];
    points.push(z - (depth + 1) / 2, y - (height + 1) / 2, x - (width + 1) / 2);
    points.push(near[i - plane] - near[i + plane], near[i - line] - near[i + line], near[i - 1] - near[i + 1]);
  }
  return Float32Array.from(points);
}

function drawSolid(canvas, points, size, spacing, colour) {
  const extent = size.map((side, axis) => side * spacing[axis]);
  const { scale, rows } = projection(extent);
  const [[, xy, xx], [yz, yy, yx], [dz, dy, dx]] = rows.map((row) => row.map((value, axis) => value * spacing[axis]));
  // The light comes from above the viewer's left shoulder.
  const [lz, ly, lx] = [0, 1, 2].map((axis) => -(0.4 * rows[0][axis] + 0.55 * rows[1][axis] + 0.73 * rows[2][axis]) / scale);
  const [wide, tall] = [Math.abs(xy) + Math.abs(xx), Math.abs(yz) + Math.abs(yy) + Math.abs(yx)].map((pixels) => Math.ceil(0.8 * pixels));
  const [depths, lights] = [new Float32Array(SIDE * SIDE).fill(Infinity), new Float32Array(SIDE * SIDE)];
  for (let p = 0; p < points.length; p += 6) {
    const z = points[p], y = points[p + 1], x = points[p + 2];
    const nz = points[p + 3], ny = points[p + 4], nx = points[p + 5];
    const length = Math.sqrt(nz * nz + ny * ny + nx * nx);
    const light = length ? Math.max((nz * lz + ny * ly + nx * lx) / length, 0) : 0.7;
    const away = dz * z + dy * y + dx * x;
    const left = Math.round((SIDE - wide) / 2 + xy * y + xx * x);
    const top = Math.round((SIDE - tall) / 2 + yz * z + yy * y + yx * x);
    for (let row = top; row < top + tall; row++) {
      for (let i = row * SIDE + left, end = i + wide; i < end; i++) {
        if (away < depths[i]) {
          depths[i] = away;
          lights[i] = light;
        }
      }
    }
  }
  const image = new ImageData(SIDE, SIDE);
  const around = [2, 6].flatMap((d) => [-d, d, -d * SIDE, d * SIDE]);
  for (let i = 0; i < depths.length; i++) {
    if (depths[i] === Infinity) continue;
    // What lies far back, or behind its neighbours on the screen, is darker.
    let hidden = 0;
    for (const step of around) hidden += Math.min(Math.max(depths[i] - (depths[i + step] ?? Infinity) - 4, 0), 40);
    const shade = (0.42 + 0.78 * lights[i]) * (1 - hidden / 520) * (0.95 - (0.5 * depths[i]) / SIDE);
    const gloss = 70 * lights[i] ** 4;
    for (let channel = 0; channel < 3; channel++) image.data[4 * i + channel] = (colour[channel] + gloss) * shade;
    image.data[4 * i + 3] = 255;
  }
  const context = cleared(canvas);
  context.putImageData(image, 0, 0);
  drawBox(context, extent);
}

// Start the 3D views. Returns the function that sets what the orthoslices show.
function showSolids(data) {
  const root = document.getElementById("solids");
  const [form, canvases] = [root.querySelector("form"), [...root.querySelectorAll(".solid")]];
  let [surfaces, crossing] = [null, null];

  const orthoslices = (...chosen) => {
    crossing = chosen.length ? chosen : crossing;
    if (crossing) drawOrthoslices(root.querySelector("#orthoslices"), data, ...crossing);
  };
  const draw = coalesced(async () => {
    const blocks = await Promise.all(data.blocks.map(({ labels }) => labelCodes(labels)));
    const chosen = form.querySelector("[name=block]:checked").value;
    const [codes, { size }] = [blocks[chosen], data.blocks[chosen]];
    const rows = Math.ceil(size[1] * (1 - form.elements.cut.value / 100));
    surfaces ??= data.solids.map((each) => surface(codes, size, each.codes, rows, form.elements.large.checked));
    canvases.forEach((canvas, i) => {
      drawSolid(canvas, surfaces[i], size, data.spacing, data.solids[i].colour);
      canvas.parentNode.querySelector("span").textContent = surfaces[i].length ? "" : "(none in this view)";
    });
    orthoslices();
  });
  for (const canvas of root.querySelectorAll("canvas")) steer(canvas, draw);
  form.addEventListener("input", () => {
    surfaces = null;
    draw();
  });
  draw();
  return orthoslices;
}
