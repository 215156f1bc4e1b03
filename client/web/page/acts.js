// What the buttons do. Each act reports what the daemon has answered, and no more.
import {change, read} from "./api.js";
import {byId} from "./dom.js";
import {count} from "./format.js";
import {searchedId} from "./jobs.js";
import {takeClick} from "./output.js";

const NOTICE_MS = 8000;
const RANGES_A_REQUEST = 2000;
/** @type {Record<string, string>} */
const DONE = {
    cancel : "cancelled or being stopped",
    retry : "retried",
    pause : "paused",
    resume : "resumed",
    first : "moved to the front"
};

let noticeTimer = 0;

/**
 * @param {string} message
 * @returns {void}
 */
function tell(message) {
    byId("notice").textContent = message;
    clearTimeout(noticeTimer);
    noticeTimer = setTimeout(() => byId("notice").replaceChildren(), NOTICE_MS);
}

/**
 * @param {string} question
 * @returns {Promise<boolean>}
 */
function confirm(question) {
    const dialog = /** @type {HTMLDialogElement} */ (byId("confirm"));
    byId("question").textContent = question;
    dialog.returnValue = "";
    dialog.showModal();
    return new Promise(resolve => dialog.onclose = () => resolve(!!dialog.returnValue));
}

/**
 * @param {JobAct} act
 * @returns {Promise<string>}
 */
async function actOnJob({op, id, title, runs}) {
    const cancels = op === "cancel";
    // It may have started since it was shown.
    let job = cancels && runs ? undefined : (await change({op, id, unstarted : cancels || undefined})).job;
    if (cancels && (!job || job.state === "running")) {
        if (!await confirm(`Job ${id} is running. Stop it?\n${title}`))
            return "";
        job = (await change({op, id})).job;
    }
    if (!cancels)
        return `Job ${id} was ${DONE[op]}.`;
    return job?.state === "running" ? `Job ${id} is being stopped.`
           : job?.state === "cancelled" ? `Job ${id} is cancelled.`
                                        : `Job ${id} was not cancelled: it had already ended as ${job?.state}.`;
}

/**
 * @param {IdSet | undefined} ids
 * @returns {number}
 */
function sizeOf(ids) {
    return (ids ?? []).reduce(
        /** @param {number} sum */ (sum, each) => sum + (Array.isArray(each) ? each[1] - each[0] + 1 : 1), 0);
}

/**
 * @param {number} number
 * @returns {string}
 */
function jobs(number) {
    return `${count(number)} job${number === 1 ? "" : "s"}`;
}

/**
 * @param {Filters} filters
 * @returns {Promise<IdSet>} with the job whose id was searched for
 */
async function select(filters) {
    const {ids} = await read("select", filters);
    const id = searchedId(filters);
    if (!id || ids.some(each => Array.isArray(each) ? each[0] <= id && id <= each[1] : each === id))
        return ids;
    return [...ids, ...(await read("select", {...filters, grep : undefined, ids : [ id ]})).ids ];
}

/**
 * The jobs are chosen first, so that the question is about just those that are changed.
 * @param {SetAct} act
 * @returns {Promise<string>}
 */
async function actOnSet({op, filters, verb, isByChoice}) {
    const takesTicked = isByChoice && /** @type {HTMLSelectElement} */ (byId("scope")).value === "ticked";
    const ticked =
        [...document.querySelectorAll("input[data-job]:checked") ].map(box => Number(box.getAttribute("data-job")));
    if (takesTicked && !ticked.length)
        return "No job is ticked.";
    const scope = takesTicked ? {...filters, grep : undefined, ids : ticked} : filters;
    const ids = await select(scope);
    if (!ids.length)
        return `${verb} applies to none of these jobs.`;
    const stopsAny = op === "cancel" && filters.state.includes("running");
    const running = stopsAny ? sizeOf(await select({...scope, state : "running"})) : 0;
    if ((op === "cancel" || (isByChoice && !takesTicked)) &&
        !await confirm(
            `${verb} ${jobs(sizeOf(ids))}?${running ? ` That stops those that run, now ${count(running)}.` : ""}`))
        return "";
    document.querySelectorAll("input:checked").forEach(box => /** @type {HTMLInputElement} */ (box).checked = false);
    // Unless the question spoke of running jobs, those that have started since are left alone.
    const unstarted = op === "cancel" ? !running : undefined;
    const parts = Array.from({length : Math.ceil(ids.length / RANGES_A_REQUEST)},
                             (_, part) => ids.slice(part * RANGES_A_REQUEST, (part + 1) * RANGES_A_REQUEST));
    let changed = 0;
    let refusal = "";
    // A child is cancelled before its parent, and retried after it.
    for (const part of op === "cancel" ? parts.reverse() : parts) {
        const reply = await change({op, ids : part, unstarted});
        changed += reply.counts ? reply.counts.cancelled + (unstarted ? 0 : reply.counts.running)
                                : sizeOf(reply.retried ?? reply.paused ?? reply.resumed ?? reply.moved);
        refusal ||= reply.refused?.[0]?.error.message ?? "";
    }
    const rest = sizeOf(ids) - changed;
    const cause = refusal || (unstarted ? "started meanwhile" : "ended meanwhile");
    return `${jobs(changed)} ${DONE[op]}.${rest ? ` Not so ${jobs(rest)}: ${cause}.` : ""}`;
}

/**
 * The dialog stays open after an error or a warning, with what was typed.
 * @param {ResizeAct} act
 * @returns {void}
 */
function askForSizes({pool, sizes}) {
    const dialog = /** @type {HTMLDialogElement} */ (byId("resize"));
    const inputs = [...dialog.querySelectorAll("input") ];
    byId("resize-title").textContent = `Resize pool ${pool}`;
    byId("resize-answer").textContent = "";
    inputs.forEach(input => input.value = input.defaultValue = String(sizes[input.name]));
    dialog.onsubmit = async event => {
        const changed = inputs.filter(input => input.value !== input.defaultValue);
        if (!event.submitter?.getAttribute("value") || !changed.length)
            return;
        event.preventDefault();
        const settings =
            Object.fromEntries(changed.map(({name, value}) => [name, value === "unbounded" ? value : Number(value)]));
        try {
            const {warning} = await change({op : "pool.set", pool, settings, create : false});
            changed.forEach(input => input.defaultValue = input.value);
            byId("resize-answer").textContent = warning ? `Changed, but ${warning}.` : "";
            if (!warning) {
                dialog.close();
                tell(`Pool ${pool} is resized.`);
            }
        } catch (error) {
            byId("resize-answer").textContent = /** @type {Error} */ (error).message;
        }
    };
    dialog.showModal();
}

/**
 * @param {HTMLButtonElement} button
 * @returns {Promise<void>}
 */
export async function carryOut(button) {
    const label = button.getAttribute("aria-label") ?? button.textContent;
    if (!button.dataset.act) {
        await takeClick(button).catch(error => tell(`${label}: ${error.message}`));
        return;
    }
    const act = /** @type {Act} */ (JSON.parse(button.dataset.act));
    if (act.kind === "resize") {
        askForSizes(act);
        return;
    }
    const outcome = act.kind === "job"   ? actOnJob(act)
                    : act.kind === "set" ? actOnSet(act)
                                         : change(act.request).then(() => act.done);
    tell(await outcome.catch(error => `${label}: ${error.message}`));
}
