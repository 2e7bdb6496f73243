// Progressive enhancement: polls for pending results, rejects an oversized upload before the form is submitted,
// shows progress during any slow request, and reflows the tables that are too wide for a phone.
const root = document.documentElement;
const CARD_COLUMN_PIXELS = 88;
const ACTIVITY_DELAY_MILLISECONDS = 1000;
const NAVIGATION = "navigation";
const slowRequests = new Set();
const requestTimers = new Map();

// Shows the activity banner if the request with `key` is still open after the delay.
function startRequest(key) {
  if (requestTimers.has(key)) return;
  const markSlow = () => {
    slowRequests.add(key);
    document.getElementById("activity").hidden = false;
  };
  requestTimers.set(key, setTimeout(markSlow, ACTIVITY_DELAY_MILLISECONDS));
}

function finishRequest(key) {
  clearTimeout(requestTimers.get(key));
  requestTimers.delete(key);
  slowRequests.delete(key);
  document.getElementById("activity").hidden = slowRequests.size === 0;
}

function finishNavigation() {
  root.classList.remove("busy");
  finishRequest(NAVIGATION);
}

// The server draws a figure when it is first requested.
function trackFigures() {
  for (const image of document.querySelectorAll("figure img")) {
    if (image.complete) continue;
    startRequest(image);
    for (const type of ["load", "error"]) image.addEventListener(type, () => finishRequest(image), { once: true });
  }
}

// A browser does not tell the page when a download arrives, so the file is fetched and then saved.
async function downloadFile(url) {
  if (requestTimers.has(url)) return;
  startRequest(url);
  try {
    const response = await fetch(url);
    const name = /filename\*=UTF-8''(.+)/.exec(response.headers.get("Content-Disposition") ?? "");
    if (!name) throw new Error(`expected an attachment, got status ${response.status}`);
    const href = URL.createObjectURL(await response.blob());
    Object.assign(document.createElement("a"), { href, download: decodeURIComponent(name[1]) }).click();
  } catch {
    location.href = url; // shows the error page
  } finally {
    finishRequest(url);
  }
}

async function pollPendingResults() {
  while (document.querySelector("[data-pending]")) {
    const response = await fetch(location.href, { headers: { "X-Waiting": "1" } }).catch(() => null);
    if (!response?.ok) return showServerStopped();
    const updatedPage = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const element of document.querySelectorAll("[data-pending]")) {
      const updatedElement = updatedPage.getElementById(element.id);
      if (!updatedElement) element.remove();
      else if (updatedElement.hasAttribute("data-pending")) updateProgress(element, updatedElement);
      else element.replaceWith(updatedElement);
    }
    reflowWideTables();
    trackFigures();
  }
}

// Keeps the cancel button's element, so that an update cannot interrupt a click.
function updateProgress(element, updatedElement) {
  element.querySelector(".progress").replaceWith(updatedElement.querySelector(".progress"));
  element.querySelector("[name=task]").value = updatedElement.querySelector("[name=task]").value;
}

// The server lays out the tables of results (report/table_layout.py). This gives the same cards to any other table
// that overflows, except the cell grid of an imported file, where a cell's position is its meaning.
function reflowWideTables() {
  if (!matchMedia("(max-width: 40rem)").matches) return;
  for (const table of document.querySelectorAll(":not(.cell-grid) > table:not(.cards):has(thead)")) {
    if (table.offsetWidth <= table.parentElement.clientWidth) continue;
    const columns = [...table.tHead.rows[0].cells].map((header) => ({
      label: header.innerText.replace(/\s+/g, " ").trim(),
      span: [1, 2].find((span) => header.offsetWidth <= span * CARD_COLUMN_PIXELS) ?? 4,
    }));
    for (const cell of table.querySelectorAll("tbody td")) Object.assign(cell.dataset, columns[cell.cellIndex]);
    table.classList.add("cards", "measured");
  }
}

function showServerStopped() {
  for (const progress of document.querySelectorAll(".progress")) progress.textContent = root.dataset.stopped;
}

document.addEventListener("change", ({ target }) => {
  if (target.type === "file") {
    const tooLarge = [...target.files].reduce((total, file) => total + file.size, 0) > Number(target.dataset.limit);
    target.setCustomValidity(tooLarge ? target.dataset.tooLarge : "");
    target.reportValidity();
  } else if (target.name === "all") {
    for (const checkbox of target.form.querySelectorAll("[name=row]")) checkbox.checked = target.checked;
  } else if (target.name === "row" && !target.checked) {
    target.form.elements.all.checked = false;
  } else if (target.matches(".filter select")) {
    target.form.requestSubmit();
  }
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (link?.origin !== location.origin || link.target || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  if (new URLSearchParams(link.search).has("download")) {
    event.preventDefault();
    downloadFile(link.href);
  } else if (!link.hash || link.pathname + link.search !== location.pathname + location.search) {
    startRequest(NAVIGATION);
  }
});
document.addEventListener("submit", () => {
  root.classList.add("busy");
  startRequest(NAVIGATION);
});
document.addEventListener("keydown", ({ key }) => key === "Escape" && finishNavigation()); // Escape stops a page load
window.addEventListener("pageshow", ({ persisted }) => persisted && finishNavigation());
let viewportWidth = innerWidth;
window.addEventListener("resize", () => {
  if (innerWidth === viewportWidth) return; // a phone's height changes as it scrolls
  viewportWidth = innerWidth;
  for (const table of document.querySelectorAll("table.measured")) table.classList.remove("cards", "measured");
  reflowWideTables();
});
document.addEventListener("toggle", reflowWideTables, true);
reflowWideTables();
trackFigures();
pollPendingResults();
