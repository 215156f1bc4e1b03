// Chooses the view from the URL's fragment, keeps it fresh, and carries out what the user clicks.
import {change, read, Unreachable} from "./api.js";
import {addSample} from "./charts.js";
import {byId, element, patch} from "./dom.js";
import {jobView} from "./job.js";
import {batchesView, jobsView, schedulesView} from "./lists.js";
import {overviewView, summary} from "./overview.js";

const REFRESH_MS = 1000;
const NOTICE_MS = 6000;
/** @type {Map<string, View>} */
const VIEWS = new Map([
    [ "overview", overviewView ], [ "jobs", jobsView ], [ "job", jobView ], [ "batches", batchesView ],
    [ "schedules", schedulesView ]
]);

/** @type {string | null} */
let shownFragment = null;
let noticeTimer = 0;
let isWanted = false;
/** @type {() => void} */
let wake = () => {};

/**
 * @param {string} name
 * @param {Child[]} content
 * @param {Figures} figures
 * @returns {void}
 */
function show(name, content, figures) {
    const isNew = shownFragment !== location.hash;
    const focused = document.activeElement;
    const outputs = [...document.querySelectorAll("section pre") ];
    if (isNew && name !== "jobs")
        byId("view").replaceChildren();
    byId("charts").hidden = name !== "overview";
    patch(byId("summary"), name === "overview" ? summary(figures) : []);
    patch(byId("view"), content);
    for (const tab of document.querySelectorAll("nav a"))
        tab.ariaCurrent = tab.getAttribute("href") === `#${name}` ? "page" : null;
    if (isNew)
        document.querySelector("form#filters")?.closest("form")?.reset();
    for (const output of document.querySelectorAll("section pre"))
        if (!outputs.includes(output))
            output.scrollTop = output.scrollHeight;
    if (focused && !focused.isConnected)
        document.querySelector("main")?.focus({preventScroll : true});
    shownFragment = location.hash;
}

/** @returns {Promise<void>} */
async function refresh() {
    const fragment = location.hash;
    const [wanted, query] = fragment.slice(1).split("?");
    const name = VIEWS.has(wanted) ? wanted : "overview";
    const figures = await read("metrics");
    const content = await VIEWS.get(name)?.(new URLSearchParams(query), figures).catch(error => {
        if (error instanceof Unreachable)
            throw error;
        return [ element("p", {class : "banner bad"}, error.message) ];
    });
    if (fragment === location.hash)
        show(name, content ?? [], figures);
    addSample(figures);
}

/** @returns {void} */
function refreshNow() {
    isWanted = true;
    wake();
}

/** @returns {Promise<never>} */
async function keepFresh() {
    for (;;) {
        const started = performance.now();
        isWanted = false;
        const trouble = await refresh().then(() => "", error => String(error.message));
        if (trouble)
            addSample(null);
        patch(byId("trouble"), [ trouble ]);
        byId("trouble").hidden = !trouble;
        document.body.classList.toggle("stale", !!trouble);
        // Counting a huge batch takes the daemon a while, which must stay a small part of its time.
        const isCostly = !trouble && location.hash.startsWith("#batches");
        const pause = Math.max(REFRESH_MS, isCostly ? 20 * (performance.now() - started) : 0);
        if (!isWanted)
            await new Promise(resolve => setTimeout(wake = () => resolve(null), pause));
    }
}

/**
 * @param {string} what
 * @param {object} request
 * @returns {Promise<void>}
 */
async function carryOut(what, request) {
    byId("notice").textContent =
        await change(request).then(() => `${what}: done`, error => `${what}: ${error.message}`);
    clearTimeout(noticeTimer);
    noticeTimer = setTimeout(() => byId("notice").replaceChildren(), NOTICE_MS);
    refreshNow();
}

/**
 * @param {DOMStringMap} pool
 * @returns {void}
 */
function askForSizes(pool) {
    const dialog = /** @type {HTMLDialogElement} */ (byId("resize"));
    const [core, maximum] = dialog.querySelectorAll("input");
    const what = byId("resize-title").textContent = `Resize pool ${pool.resize}`;
    core.value = pool.core ?? "";
    maximum.value = pool.maximum ?? "";
    dialog.returnValue = "";
    dialog.onclose = () => {
        const settings = {
            corePoolSize : Number(core.value),
            maximumPoolSize : maximum.value === "unbounded" ? "unbounded" : Number(maximum.value)
        };
        if (dialog.returnValue)
            carryOut(what, {op : "pool.set", pool : pool.resize, settings});
    };
    dialog.showModal();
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
    location.hash =
        "jobs?" + new URLSearchParams(
                      [...new FormData(form) ].map(([ name, value ]) => [name, String(value)]).filter(pair => pair[1]));
}

document.addEventListener("click", ({target}) => {
    if (!(target instanceof HTMLButtonElement))
        return;
    if (target.dataset.request)
        carryOut(target.getAttribute("aria-label") ?? "", JSON.parse(target.dataset.request));
    else if (target.dataset.resize)
        askForSizes(target.dataset);
});
document.addEventListener("submit", applyFilters);
document.addEventListener("change", applyFilters);
window.addEventListener("hashchange", refreshNow);
keepFresh();
