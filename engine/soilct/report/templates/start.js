const solids = data.blocks.length ? showSolids(data) : null;
await showSlices(data, (z, planes) => solids?.orthoslices(z, planes));
await solids?.draw();
document.body.dataset.drawn = "";
