// What the buttons do. Each act reports what the daemon has answered, and no more.
import {change, read} from "./api.js";
import {byId} from "./dom.js";
import {count, text} from "./format.js";
import {searchedId} from "./jobs.js";
import {takeClick} from "./output.js";

const NOTICE_MS = 8000;
const RANGES_A_REQUEST = 2000;
const JOBS_A_REQUEST = 5000; // few enough to be answered in time
const RANGES_NAMED = 5;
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
    if (dialog.open) // the answer must be to the question that the user has read
        return Promise.resolve(false);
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
 * @returns {[number, number][]}
 */
function rangesOf(ids) {
    return (ids ?? []).map(each => Array.isArray(each) ? each : [ each, each ]);
}

/**
 * @param {IdSet | undefined} ids
 * @returns {number}
 */
function sizeOf(ids) {
    return rangesOf(ids).reduce((sum, [ first, last ]) => sum + last - first + 1, 0);
}

/**
 * @param {IdSet} ids
 * @returns {IdSet[]} each small enough for one request
 */
function inParts(ids) {
    /** @type {IdSet[]} */
    const parts = [];
    let room = 0;
    for (let [first, last] of rangesOf(ids)) {
        while (first <= last) {
            if (!room || parts[parts.length - 1].length === RANGES_A_REQUEST) {
                parts.push([]);
                room = JOBS_A_REQUEST;
            }
            const taken = Math.min(room, last - first + 1);
            parts[parts.length - 1].push([ first, first + taken - 1 ]);
            first += taken;
            room -= taken;
        }
    }
    return parts;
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
    if (!id || rangesOf(ids).some(([ first, last ]) => first <= id && id <= last))
        return ids;
    return [...ids, ...(await read("select", {...filters, grep : undefined, ids : [ id ]})).ids ];
}

/**
 * @param {IdSet} ids
 * @param {SetAct["filters"]} filters
 * @returns {string} which jobs a question is about
 */
function describeSet(ids, {allUsers, state : _, ...named}) {
    const ranges = rangesOf(ids).map(([ first, last ]) => first === last ? first : `${first}–${last}`);
    const listed = ranges.slice(0, RANGES_NAMED).join(", ") + (ranges.length > RANGES_NAMED ? " and more" : "");
    const filters =
        Object.entries(named).map(([ name, value ]) => `${name === "grep" ? "search" : name} ${text(value)}`);
    return [
        `${sizeOf(ids) === 1 ? "Job" : "Jobs"} ${listed}`, ...filters,
        ...(allUsers && filters.length ? [ "of any user" ] : [])
    ].join(" · ");
}

/**
 * @param {string} op
 * @param {IdSet} ids
 * @param {boolean | undefined} unstarted
 * @returns {Promise<string>}
 */
async function changeSet(op, ids, unstarted) {
    let changed = 0;
    let cause = "";
    // A child is cancelled before its parent, and retried after it. What is put first last is foremost.
    for (const part of op === "cancel" || op === "first" ? inParts(ids).reverse() : inParts(ids)) {
        const reply = await change({op, ids : part, unstarted}).catch(error => {
            throw changed ? new Error(`${jobs(changed)} ${DONE[op]}. For the next ones: ${error.message}`) : error;
        });
        changed += reply.counts ? reply.counts.cancelled + (unstarted ? 0 : reply.counts.running)
                                : sizeOf(reply.retried ?? reply.paused ?? reply.resumed ?? reply.moved);
        cause ||= reply.refused?.[0]?.error.message ?? (reply.unneeded ? "needed only after a failure" : "");
    }
    const rest = sizeOf(ids) - changed;
    cause ||= `${op === "retry" ? "retried" : unstarted ? "started" : "ended"} meanwhile`;
    return `${jobs(changed)} ${DONE[op]}.${rest ? ` Not so ${jobs(rest)}: ${cause}.` : ""}`;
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
    const question =
        `${verb} ${jobs(sizeOf(ids))}?${running ? ` That stops those that run, now ${count(running)}.` : ""}`;
    if ((op === "cancel" || (isByChoice && !takesTicked)) &&
        !await confirm(`${question}\n${describeSet(ids, filters)}`))
        return "";
    document.querySelectorAll("input:checked").forEach(box => /** @type {HTMLInputElement} */ (box).checked = false);
    // Unless the question spoke of running jobs, those that have started since are left alone.
    return changeSet(op, ids, op === "cancel" ? !running : undefined);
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
