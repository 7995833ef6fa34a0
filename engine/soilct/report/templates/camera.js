// The one viewpoint of all 3D views. Points are [z, y, x] from the middle of a box, with z downwards.

const SIDE = 520;
const camera = { turn: 0.55, tilt: 0.42 };

// Return the rows that take a point to pixels right of the middle, pixels below it, and distance away.
function projection(extent) {
  const [deep, across] = [extent[0], Math.hypot(extent[1], extent[2])];
  const [c, s] = [Math.cos(camera.turn), Math.sin(camera.turn)];
  const [level, lean] = [Math.cos(camera.tilt), Math.sin(camera.tilt)];
  const scale = (0.95 * SIDE) / Math.max(across, deep * level + across * Math.abs(lean));
  const rows = [[0, -s, c], [level, c * lean, s * lean], [lean, -c * level, -s * level]];
  return { scale, rows: rows.map((row) => row.map((value) => value * scale)) };
}

function project(rows, point) {
  const [x, y, away] = rows.map((row) => row[0] * point[0] + row[1] * point[1] + row[2] * point[2]);
  return [x + SIDE / 2, y + SIDE / 2, away];
}

// Draw the edges of the box behind what the canvas holds.
function drawBox(context, extent) {
  const { rows } = projection(extent);
  const corner = (bits) => project(rows, extent.map((side, axis) => side * (((bits >> axis) & 1) - 0.5)));
  Object.assign(context, { globalCompositeOperation: "destination-over", strokeStyle: "#5d6877" });
  context.resetTransform();
  context.beginPath();
  for (let bits = 0; bits < 8; bits++) {
    for (const bit of [1, 2, 4]) {
      if (bits & bit) continue;
      context.moveTo(...corner(bits).slice(0, 2));
      context.lineTo(...corner(bits | bit).slice(0, 2));
    }
  }
  context.stroke();
}

function cleared(canvas) {
  return Object.assign(canvas, { width: SIDE, height: SIDE }).getContext("2d");
}

function steer(canvas, moved) {
  const move = (right, down) => {
    camera.turn -= right / 120;
    camera.tilt = Math.min(Math.max(camera.tilt + down / 120, -1.57), 1.57);
    moved();
  };
  canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
  canvas.addEventListener("pointermove", (event) => {
    if (canvas.hasPointerCapture(event.pointerId)) move(event.movementX, event.movementY);
  });
  canvas.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: [-20, 0], ArrowRight: [20, 0], ArrowUp: [0, -20], ArrowDown: [0, 20] }[event.key];
    if (!step) return;
    event.preventDefault();
    move(...step);
  });
}

// Draw the slice and the two sections as crossing planes: twelve quarters, from the back to the front.
function drawOrthoslices(canvas, data, z, planes) {
  const context = cleared(canvas);
  const extent = data.shape.map((side, axis) => side * data.spacing[axis]);
  const { rows } = projection(extent);
  const crossing = [(z + 0.5) / data.shape[0], 0.5, 0.5];
  const quarters = [];
  planes.forEach((plane, normal) => {
    const [down, right] = [0, 1, 2].filter((axis) => axis !== normal);
    for (const [v, u] of [[-1, -1], [-1, 1], [1, -1], [1, 1]]) {
      const away = v * Math.sign(rows[2][down]) + u * Math.sign(rows[2][right]);
      const part = (side, axis) => (side < 0 ? [0, crossing[axis]] : [crossing[axis], 1 - crossing[axis]]);
      quarters.push({ plane, normal, down, right, away, parts: [part(u, right), part(v, down)] });
    }
  });
  for (const { plane, normal, down, right, parts } of quarters.sort((a, b) => b.away - a.away)) {
    const origin = project(rows, extent.map((side, axis) => side * ((axis === normal) * crossing[axis] - 0.5)));
    const along = (axis) => [rows[0][axis] * extent[axis], rows[1][axis] * extent[axis]];
    const [[x, width], [y, height]] = parts;
    context.setTransform(...along(right), ...along(down), origin[0], origin[1]);
    const source = [x * plane.width, y * plane.height, width * plane.width, height * plane.height];
    context.drawImage(plane, ...source, x, y, width, height);
    context.fillStyle = `rgb(0 0 0 / ${0.16 * normal})`;
    context.fillRect(x, y, width, height);
  }
  drawBox(context, extent);
}
