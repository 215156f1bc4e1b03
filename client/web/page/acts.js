// What the buttons do. Each act reports what the daemon has answered, and no more.
import {change, read} from "./api.js";
import {byId} from "./dom.js";
import {count} from "./format.js";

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
 * The jobs are chosen first, so that the question is about just those that are changed.
 * @param {SetAct} act
 * @returns {Promise<string>}
 */
async function actOnSet({op, filters, verb, isByChoice}) {
    const takesTicked = isByChoice && /** @type {HTMLSelectElement} */ (byId("scope")).value === "ticked";
    const ticked = [...document.querySelectorAll("input[data-job]:checked") ];
    const scope = takesTicked ? {...filters, ids : ticked.map(box => Number(box.getAttribute("data-job")))} : filters;
    if (takesTicked && !ticked.length)
        return "No job is ticked.";
    const {ids} = filters.state ? await read("select", scope) : {ids : []};
    if (!ids.length)
        return `${verb} applies to none of these jobs.`;
    const stopsAny = op === "cancel" && filters.state.includes("running");
    const running = stopsAny ? sizeOf((await read("select", {...scope, state : "running"})).ids) : 0;
    if ((op === "cancel" || (isByChoice && !takesTicked)) &&
        !await confirm(`${verb} ${jobs(sizeOf(ids))}?${running ? ` That stops ${count(running)} now running.` : ""}`))
        return "";
    const parts = Array.from({length : Math.ceil(ids.length / RANGES_A_REQUEST)},
                             (_, part) => ids.slice(part * RANGES_A_REQUEST, (part + 1) * RANGES_A_REQUEST));
    let changed = 0;
    let refusal = "";
    // A child is cancelled before its parent, and retried after it.
    for (const part of op === "cancel" ? parts.reverse() : parts) {
        const reply = await change({op, ids : part});
        changed += reply.counts ? reply.counts.cancelled + reply.counts.running
                                : sizeOf(reply.retried ?? reply.paused ?? reply.resumed ?? reply.moved);
        refusal ||= reply.refused?.[0]?.error.message ?? "";
    }
    const rest = sizeOf(ids) - changed;
    return `${jobs(changed)} ${DONE[op]}.${rest ? ` Not so ${jobs(rest)}: ${refusal || "they had ended"}.` : ""}`;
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
    const act = /** @type {Act} */ (JSON.parse(button.dataset.act ?? ""));
    const label = button.getAttribute("aria-label");
    if (act.kind === "resize") {
        askForSizes(act);
        return;
    }
    const outcome = act.kind === "job"   ? actOnJob(act)
                    : act.kind === "set" ? actOnSet(act)
                                         : change(act.request).then(() => act.done);
    tell(await outcome.catch(error => `${label}: ${error.message}`));
}
