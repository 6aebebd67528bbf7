// The public HTTP interface, with the key, the progress bar and errors in one place.

const busy = document.getElementById("busy"), failure = document.getElementById("error");
let current = new AbortController(), asking = null;

busy.querySelector("button").onclick = () => current.abort();
failure.querySelector("button").onclick = () => (failure.hidden = true);

export const hasKey = () => sessionStorage.getItem("key") !== null;

function askForKey() {
  const dialog = document.getElementById("key");
  asking ??= new Promise((resolve, reject) => {
    dialog.onclose = () => {
      const key = dialog.querySelector("input").value.trim();
      dialog.querySelector("form").reset();
      asking = null;
      if (!key) return reject(new Error("This server needs an API key."));
      resolve(sessionStorage.setItem("key", key));
    };
    dialog.querySelector("h2").textContent = hasKey() ? "That key was not accepted" : "This server needs a key";
    dialog.showModal();
  });
  return asking;
}

export async function request(path, options = {}) {
  const key = hasKey() ? { Authorization: `Bearer ${sessionStorage.getItem("key")}` } : {};
  const response = await fetch(path, { ...options, headers: { ...options.headers, ...key } }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server does not answer. Check that it is running.");
  });
  if (response.status === 401) return askForKey().then(() => request(path, options));
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
  throw new Error(problem.detail);
}

export const json = async (path, options) => (await request(path, options)).json();

export function form(file, fields = {}) {
  const body = new FormData();
  body.append("file", file);
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  return { method: "POST", body };
}

/** Runs a job to its result, showing its progress. Aborting `signal` cancels it. */
export async function job(path, options, title, signal) {
  say(title);
  let state = await json(path, { method: "POST", body: JSON.stringify(options), headers: { Prefer: "respond-async" } });
  try {
    while (["queued", "running"].includes(state.status)) {
      const events = (await request(`/jobs/${state.id}/events`, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
      let text = "";
      for (let chunk = await events.read(); !chunk.done; chunk = await events.read()) {
        const lines = (text + chunk.value).split("\n");
        text = lines.pop();
        for (const line of lines.filter((line) => line.startsWith("data:"))) state = JSON.parse(line.slice(5));
        say(state.status === "queued" ? "Waiting for a free worker" : title, state.progress || undefined);
      }
    }
  } finally {
    if (signal.aborted) request(`/jobs/${state.id}/cancel`, { method: "POST" });
  }
  if (state.status !== "succeeded") throw new Error(state.error?.detail ?? "The job was cancelled.");
  return json(state.result_url, { signal });
}

function say(title, share) {
  const bar = busy.querySelector("progress");
  busy.querySelector("span").textContent = title;
  if (share === undefined) bar.removeAttribute("value");
  else bar.value = share;
}

export function report(error) {
  if (error.name === "AbortError") return;
  failure.querySelector("span").textContent = error.message;
  failure.hidden = false;
}

/** Does one thing at a time, with a bar that can cancel it; starting another ends the one before. */
export async function task(title, work) {
  current.abort();
  const mine = new AbortController();
  current = mine;
  say(title);
  busy.hidden = false;
  failure.hidden = true;
  await work(mine.signal).catch(report);
  if (mine === current) busy.hidden = true;
}
