// Chooses the view from the URL's fragment, and keeps it fresh.
import {carryOut} from "./acts.js";
import {asBanner, longestWait, read} from "./api.js";
import {batchesView} from "./batches.js";
import {addSample} from "./charts.js";
import {address, byId, patch} from "./dom.js";
import {now, setClock, time} from "./format.js";
import {withAimKept} from "./hold.js";
import {jobView} from "./job.js";
import {jobsView, queueView} from "./jobs.js";
import {nodesView} from "./machine.js";
import {overviewView, summary} from "./overview.js";
import {schedulesView} from "./schedules.js";

const REFRESH_MS = 1000;
const SILENCE_MS = 3000;
const SCANS = [ "grep", "schedule", "name", "batch", "batch64" ]; // filters that may go through all jobs
/** @type {Map<string, View>} */
const VIEWS = new Map([
    [ "overview", overviewView ], [ "jobs", jobsView ], [ "queue", queueView ], [ "job", jobView ],
    [ "batches", batchesView ], [ "schedules", schedulesView ], [ "nodes", nodesView ]
]);

/** @type {string | null} */
let shownFragment = null;
/** The form already says what this one does, and may have more typed into it by now. */
let fragmentOfForm = "";
/** @type {Map<string, number>} */
const scrollPositions = new Map();
let viewDueAt = 0;
let seenAt = 0;
let isWanted = false;
/** @type {() => void} */
let wake = () => {};

/**
 * @param {string} name
 * @param {Child[]} content
 * @param {Figures} figures
 * @returns {void}
 */
function draw(name, content, figures) {
    const focused = document.activeElement;
    const outputs = [...document.querySelectorAll("section pre") ];
    byId("charts").hidden = name !== "overview";
    byId("nodes-tab").hidden = !figures.nodes;
    patch(byId("summary"), name === "overview" ? summary(figures) : []);
    patch(byId("view"), content);
    for (const output of document.querySelectorAll("section pre"))
        if (!outputs.includes(output))
            output.scrollTop = output.scrollHeight;
    if (focused && !focused.isConnected)
        document.querySelector("main")?.focus({preventScroll : true});
}

/**
 * @param {string} name
 * @param {Child[]} content
 * @param {Figures} figures
 * @returns {void}
 */
function enter(name, content, figures) {
    const keepsForm = location.hash === fragmentOfForm;
    fragmentOfForm = "";
    [...byId("view").children].filter(child => !keepsForm || child.id !== "filters").forEach(child => child.remove());
    document.body.style.cssText = "";
    draw(name, content, figures);
    for (const tab of document.querySelectorAll("nav a"))
        tab.setAttribute("aria-current", tab.getAttribute("href") === `#${name}` ? "page" : "false");
    scrollTo(0, scrollPositions.get(location.hash) ?? 0);
    shownFragment = location.hash;
}

/** @returns {Promise<void>} */
async function refresh() {
    const fragment = location.hash;
    const [wanted, parameters] = fragment.slice(1).split("?");
    const name = VIEWS.has(wanted) ? wanted : "overview";
    const query = new URLSearchParams(parameters);
    const figures = await read("metrics");
    setClock(figures.now);
    seenAt = now();
    addSample(figures);
    const title = name[0].toUpperCase() + name.slice(1) + (name === "job" ? ` ${Number(query.get("id"))}` : "");
    document.title = `${figures.concerns.length ? `(${figures.concerns.length}) ` : ""}${title} · jobd`;
    const started = performance.now();
    if (started < viewDueAt)
        return;
    const content = await VIEWS.get(name)?.(query, figures).catch(asBanner) ?? [];
    // Counting a huge batch or searching all jobs takes the daemon a while, which must stay a small part of its time.
    const isCostly = (name === "batches" || SCANS.some(filter => query.has(filter))) && !isWanted;
    viewDueAt = isCostly ? started + 20 * (performance.now() - started) : 0;
    byId("age").textContent =
        viewDueAt > started + SILENCE_MS
            ? `As of ${time(seenAt)}. This view takes long to make, so it is refreshed less often.`
            : "";
    if (fragment === location.hash && fragment === shownFragment)
        withAimKept(() => draw(name, content, figures));
    else if (fragment === location.hash)
        enter(name, content, figures);
}

/**
 * @param {string} trouble
 * @returns {void}
 */
function showTrouble(trouble) {
    patch(byId("trouble"), [ trouble, trouble && seenAt > 0 && ` This is how things stood at ${time(seenAt)}.` ]);
    byId("trouble").hidden = !trouble;
    document.body.classList.toggle("stale", !!trouble);
}

/** @returns {void} */
function refreshNow() {
    isWanted = true;
    viewDueAt = 0;
    wake();
}

/** @returns {Promise<never>} */
async function keepFresh() {
    for (;;) {
        isWanted = false;
        showTrouble(await refresh().then(() => "", error => String(error.message)));
        if (!isWanted)
            await new Promise(resolve => setTimeout(wake = () => resolve(null), REFRESH_MS));
    }
}

/**
 * @param {Event} event
 * @returns {void}
 */
function applyFilters(event) {
    const form = event.target instanceof Element && event.target.closest("form#filters");
    if (!(form instanceof HTMLFormElement))
        return;
    event.preventDefault();
    const given = [...new FormData(form) ].map(([ name, value ]) => [name, String(value)]).filter(pair => pair[1]);
    location.hash = address(form.dataset.view ?? "", Object.fromEntries(given));
    fragmentOfForm = location.hash;
}

/** @returns {void} */
function noteScrolling() {
    if (shownFragment === location.hash)
        scrollPositions.set(location.hash, scrollY);
}

document.addEventListener("click", event => {
    noteScrolling(); // its own event may come only after a link has been followed
    const target = /** @type {Element} */ (event.target);
    const control = target.closest("a, button");
    // The second click of a double click may land on whatever the first has brought up.
    if (control && (event.detail > 1 || control.getAttribute("aria-disabled")))
        event.preventDefault();
    else if (control instanceof HTMLAnchorElement)
        scrollPositions.delete(control.hash);
    else if (control instanceof HTMLButtonElement && (control.dataset.act || control.dataset.stream))
        carryOut(control).finally(refreshNow);
    else if (target instanceof HTMLInputElement && target.id === "tick-all")
        document.querySelectorAll("input[data-job]")
            .forEach(box => /** @type {HTMLInputElement} */ (box).checked = target.checked);
});
document.addEventListener("submit", applyFilters);
document.addEventListener("change", applyFilters);
history.scrollRestoration = "manual";
window.addEventListener("scroll", noteScrolling);
window.addEventListener("hashchange", refreshNow);
setInterval(() => longestWait() > SILENCE_MS && byId("trouble").hidden && showTrouble("There is no answer."), 500);
keepFresh();
