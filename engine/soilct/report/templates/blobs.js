// The pictures and labels that are embedded in the page, decoded on first use.

const decoded = new Map();

function once(name, decode) {
  if (!decoded.has(name)) decoded.set(name, decode(document.getElementById(`blob-${name}`).textContent));
  return decoded.get(name);
}

function greyImage(name) {
  return once(name, (text) => new Promise((resolve, reject) => {
    const image = new Image();
    image.onload = () => resolve(image);
    image.onerror = reject;
    image.src = `data:image/jpeg;base64,${text}`;
  }));
}

// One byte a voxel, which a class's `codes` give a meaning. 0 is outside the soil.
function labelCodes(name) {
  return once(name, async (text) => {
    const binary = atob(text);
    const bytes = new Uint8Array(binary.length).map((_, i) => binary.charCodeAt(i));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    return new Uint8Array(await new Response(stream).arrayBuffer());
  });
}
