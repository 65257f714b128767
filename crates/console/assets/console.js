// Keeps the page up to date. The server draws everything; without this script, a reload does the same.

/** The server says something at least every ten seconds. */
const LONGEST_SILENCE_MS = 30_000;
const RETRY_MS = 2_000;
const TYPING_PAUSE_MS = 150;
const LOST = "The connection to the console is lost, so this page may be out of date.";
const RESTART = " If ksync console has ended, start it again and open its new link.";
const ZOOMS = [0.4, 0.6, 0.8, 1, 1.3, 1.7];

/** @type {EventSource | undefined} */
let stream;
/** The next attempt to connect. */
let timer = 0;
/** Where the keyboard should be once the page that was asked for has come. */
let focusId = "";
let zoom = ZOOMS.indexOf(1);
/** The node that was last scrolled to. */
let revealed = "";

/**
 * @param {"live" | "lost" | "paused"} state
 * @param {string} [message]
 */
function report(state, message = "") {
  document.body.dataset.connection = state;
  const banner = document.getElementById("connection");
  if (banner && banner.textContent !== message) banner.textContent = message;
}

function disconnect() {
  stream?.close();
  clearTimeout(timer);
}

function connect() {
  disconnect();
  if (!document.querySelector("#page[data-live]")) return;
  // A browser allows six connections to one server, so tabs in the background give theirs up.
  if (document.hidden) return report("paused");
  stream = new EventSource(location.href);
  stream.addEventListener("page", (event) => {
    heard();
    show(event.data);
    report("live");
  });
  stream.addEventListener("outage", (event) => {
    heard();
    report("lost", `The cluster does not answer, so this page may be out of date: ${event.data}`);
  });
  // The same address now gives the page that says so, and leads back here.
  stream.addEventListener("expired", () => {
    disconnect();
    location.reload();
  });
  stream.addEventListener("same", heard);
  stream.addEventListener("error", lose);
  heard();
}

function heard() {
  clearTimeout(timer);
  timer = setTimeout(lose, LONGEST_SILENCE_MS);
}

function lose() {
  disconnect();
  report("lost", document.querySelector("#page[data-shared]") ? LOST : LOST + RESTART);
  timer = setTimeout(connect, RETRY_MS);
}

/** @param {string} html */
function show(html) {
  const old = document.getElementById("page");
  const next = new DOMParser().parseFromString(html, "text/html").getElementById("page");
  if (!old || !next) return;
  const focused = document.activeElement;
  document.title = next.dataset.title ?? "";
  morph(old, next);
  reveal(!focusId && revealed === "");
  if (focusId) {
    document.getElementById("side")?.scrollTo(0, 0);
    const target = document.getElementById(focusId);
    // The graph must not move under the pointer just because the panel is long.
    const top = target?.getBoundingClientRect().top ?? 0;
    target?.focus({ preventScroll: top >= 0 && top < innerHeight });
    focusId = "";
  } else if (focused instanceof HTMLElement || focused instanceof SVGElement) {
    // An element that moves loses the focus.
    focused.focus({ preventScroll: true });
  }
}

/**
 * Scrolls the graph to the selected node, or else to the root cause.
 * @param {boolean} mayScrollPage
 */
function reveal(mayScrollPage) {
  const selected = document.querySelector(".node[aria-current]");
  const node = selected ?? document.querySelector(".node.root");
  const canvas = node?.closest(".canvas");
  if (!node || !canvas || node.id === revealed) return;
  revealed = node.id;
  const [box, frame] = [node.getBoundingClientRect(), canvas.getBoundingClientRect()];
  if (box.left < frame.left || box.right > frame.right) {
    canvas.scrollLeft += box.left - frame.left - (frame.width - box.width) / 2;
  }
  if (selected && mayScrollPage && box.bottom > innerHeight) scrollBy(0, box.top - innerHeight / 2);
}

/** @param {number} step */
function zoomBy(step) {
  zoom = Math.min(Math.max(zoom + step, 0), ZOOMS.length - 1);
  // On the root, where no update replaces it.
  document.documentElement.style.setProperty("--zoom", String(ZOOMS[zoom]));
  document.body.toggleAttribute("data-zoomed", ZOOMS[zoom] !== 1);
}

/**
 * Makes `old` like `next` in place, so that focus, selection, scrolling and open details survive.
 * @param {Node} old
 * @param {Node} next
 */
function morph(old, next) {
  if (old.isEqualNode(next)) return;
  if (!(old instanceof Element && next instanceof Element)) {
    old.nodeValue = next.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const spare = keyed(old);
  const wanted = keyed(next);
  for (const [key, child] of spare) {
    if (!wanted.has(key)) child.remove();
  }
  let place = old.firstChild;
  for (const [key, child] of wanted) {
    const kept = spare.get(key);
    if (kept) morph(kept, child);
    if (place && kept === place) place = place.nextSibling;
    else old.insertBefore(kept ?? child, place);
  }
}

/**
 * The children, each by its tag, its id and its place among those with the same.
 * @param {Element} parent
 * @returns {Map<string, ChildNode>}
 */
function keyed(parent) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  const entries = [...parent.childNodes].map((child) => {
    // A choice is known by its value, so that it stays chosen when others come and go.
    const own = child instanceof Element ? child.id || (child instanceof HTMLOptionElement && child.value) : "";
    const name = `${child.nodeName} ${own}`;
    counts.set(name, (counts.get(name) ?? 0) + 1);
    return /** @type {const} */ ([`${name} ${counts.get(name)}`, child]);
  });
  return new Map(entries);
}

/**
 * Shows another address of the same page, without a load. One with a delay comes from typing, and Back skips it.
 * @param {string} address
 * @param {number} [delay]
 */
function stay(address, delay = 0) {
  disconnect();
  timer = setTimeout(() => {
    if (delay > 0 || address === location.href) history.replaceState(null, "", address);
    else history.pushState(null, "", address);
    connect();
  }, delay);
}

/** @param {HTMLFormElement} form */
function filter(form) {
  const address = new URL(form.getAttribute("action") ?? "", document.baseURI);
  for (const [name, value] of new FormData(form)) {
    if (value) address.searchParams.set(name, String(value));
  }
  stay(address.href, TYPING_PAUSE_MS);
}

/** @param {Element} button */
async function copy(button) {
  const code = button.previousElementSibling;
  if (!code) return;
  getSelection()?.selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    button.textContent = "Copied";
  } catch {
    button.textContent = "Press Ctrl-C";
  }
  setTimeout(() => button.replaceChildren("Copy"), RETRY_MS);
}

document.addEventListener("click", (event) => {
  if (!(event.target instanceof Element) || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const button = event.target.closest("button.copy");
  if (button) copy(button);
  const step = event.target.closest("[data-zoom]")?.getAttribute("data-zoom");
  if (step) zoomBy(Number(step));
  const link = event.target.closest("a[data-stay]");
  if (!link) return;
  event.preventDefault();
  focusId = link.id === "close" ? (document.querySelector(".node[aria-current]")?.id ?? "") : "inspector";
  const address = new URL(link.getAttribute("href") ?? "", document.baseURI);
  for (const [name, value] of new URLSearchParams(location.search)) {
    if (name === "q" || name === "only") address.searchParams.set(name, value);
  }
  stay(address.href);
});

for (const type of ["input", "submit"]) {
  document.addEventListener(type, (event) => {
    const form = event.target instanceof Element && event.target.closest("#filters");
    if (!(form instanceof HTMLFormElement)) return;
    event.preventDefault();
    filter(form);
  });
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.getElementById("close")?.click();
  const search = document.getElementById("search");
  if (event.key === "/" && search && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    search.focus();
  }
});

document.addEventListener("visibilitychange", connect);
// Leaving the page ends the stream, which is no loss to report.
addEventListener("pagehide", disconnect);
addEventListener("popstate", connect);
reveal(true);
connect();
