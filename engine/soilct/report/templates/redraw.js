let drawing = 0;

// Wrap slow drawing so that calls made while it runs lead to one more run, after it.
function coalesced(work) {
  let [running, wanted] = [false, false];
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    document.body.ariaBusy = ++drawing > 0;
    try {
      while (wanted) {
        await new Promise((resolve) => setTimeout(resolve));
        wanted = false;
        await work();
      }
    } finally {
      running = false;
      document.body.ariaBusy = --drawing > 0;
    }
  };
}
