// What the buttons do. Each act reports what the daemon has answered, and no more.
import {change, Conflict, read} from "./api.js";
import {byId} from "./dom.js";
import {count} from "./format.js";
import {searchedId} from "./jobs.js";
import {takeClick} from "./output.js";
import {describeSet, inParts, rangesOf, sizeOf} from "./sets.js";

const NOTICE_MS = 8000;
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
 * @param {{op: string, ids: IdSet, unstarted?: boolean}} request
 * @returns {Promise<{changed: number, cause: string}>} how many jobs it has changed, and why not the others
 */
async function changePart(request) {
    try {
        const reply = await change(request);
        const stopped = request.unstarted ? 0 : reply.counts?.running ?? 0;
        return {
            changed : reply.counts ? reply.counts.cancelled + stopped
                                   : sizeOf(reply.retried ?? reply.paused ?? reply.resumed ?? reply.moved),
            cause : reply.refused?.[0]?.error.message ?? (reply.unneeded ? "needed only after a failure" : "")
        };
    } catch (error) {
        if (error instanceof Conflict) // it applies to none of them
            return {changed : 0, cause : error.message};
        throw error;
    }
}

/**
 * @param {string} op
 * @param {IdSet} ids
 * @param {IdSet} skipped further jobs to retry. Those that have come back with a parent must not be run again
 * @param {{unstarted?: boolean, allUsers: boolean}} manner
 * @returns {Promise<string>}
 */
async function changeSet(op, ids, skipped, {unstarted, allUsers}) {
    let done = 0;
    let firstCause = "";
    /** @type {(part: IdSet) => Promise<void>} */
    const send = async part => {
        const {changed, cause} = await changePart({op, ids : part, unstarted});
        done += changed;
        firstCause ||= cause;
    };
    try {
        // A child is cancelled before its parent, and retried after it. What is put first last is foremost.
        for (const part of op === "cancel" || op === "first" ? inParts(ids).reverse() : inParts(ids))
            await send(part);
        for (const part of inParts(skipped)) {
            const left = (await read("select", {ids : part, state : "skipped", allUsers})).ids;
            done += sizeOf(part) - sizeOf(left);
            if (left.length)
                await send(left);
        }
    } catch (error) {
        throw done ? new Error(`${jobs(done)} ${DONE[op]}. For the next ones: ${/** @type {Error} */ (error).message}`)
                   : error;
    }
    const rest = sizeOf(ids) + sizeOf(skipped) - done;
    firstCause ||= `${op === "retry" ? "retried" : unstarted ? "started" : "ended"} meanwhile`;
    return `${jobs(done)} ${DONE[op]}.${rest ? ` Not so ${jobs(rest)}: ${firstCause}.` : ""}`;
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
    const states = filters.state.split(",");
    const others = states.filter(state => state !== "skipped").join();
    const plain = others ? await select({...scope, state : others}) : [];
    const skipped = states.includes("skipped") ? await select({...scope, state : "skipped"}) : [];
    const ids = [...plain, ...skipped ];
    if (!ids.length)
        return `${verb} applies to none of these jobs.`;
    const stopsAny = op === "cancel" && states.includes("running");
    const running = stopsAny ? sizeOf(await select({...scope, state : "running"})) : 0;
    const question =
        `${verb} ${jobs(sizeOf(ids))}?${running ? ` That stops those that run, now ${count(running)}.` : ""}`;
    if ((op === "cancel" || (isByChoice && !takesTicked)) &&
        !await confirm(`${question}\n${describeSet(ids, filters)}`))
        return "";
    document.querySelectorAll("input:checked").forEach(box => /** @type {HTMLInputElement} */ (box).checked = false);
    // Unless the question spoke of running jobs, those that have started since are left alone.
    return changeSet(op, plain, skipped,
                     {unstarted : op === "cancel" ? !running : undefined, allUsers : filters.allUsers});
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
