// Requests to the daemon, through jobctl-web.
import {element} from "./dom.js";

/** The daemon, or jobctl-web itself, cannot be reached. */
export class Unreachable extends Error {}
/** The jobs are not in a state for that. */
export class Conflict extends Error {}

const PATIENCE_MS = 12000; // more than jobctl-web's own, whose answer says more
const PROBE_MS = 3000;
const LONGEST_IN_URL = 500;

// When each request that is under way began.
/** @type {Set<{at: number}>} */
const pending = new Set();

/** @returns {number} milliseconds for which the oldest request has had no answer */
export function longestWait() {
    return Math.max(0, ...[...pending].map(({at}) => performance.now() - at));
}

// The type checker's library is older than this function.
/** @type {(milliseconds: number) => AbortSignal} */
const after = milliseconds => /** @type {any} */ (AbortSignal).timeout(milliseconds);

/**
 * @param {string} url
 * @param {RequestInit} options
 * @returns {Promise<any>}
 */
async function send(url, options) {
    const request = {at : performance.now()};
    pending.add(request);
    const response = await fetch(url, {signal : after(PATIENCE_MS), ...options}).catch(() => null);
    const reply = await response?.json().catch(() => null);
    pending.delete(request);
    if (!reply)
        throw new Unreachable("`jobctl web` does not answer. If it has ended, run it again and open the new URL.");
    if (response?.status === 503)
        throw new Unreachable("The daemon does not answer.");
    if (!reply.ok)
        throw new (reply.error.code === "conflict" ? Conflict : Error)(reply.error.message);
    return reply;
}

/**
 * @template {keyof Replies} Op
 * @param {Op} op
 * @param {object} fields
 * @returns {Promise<Replies[Op]>}
 */
export function read(op, fields = {}) {
    const body = JSON.stringify({op, ...fields});
    return body.length > LONGEST_IN_URL ? send("api", {method : "POST", body})
                                        : send("api?" + encodeURIComponent(body), {});
}

/**
 * A daemon that hangs would carry the request out whenever it wakes, so it is first asked for something harmless.
 * @param {object} request
 * @returns {Promise<Changed>}
 */
export async function change(request) {
    await send("api?" + encodeURIComponent('{"op":"metrics"}'), {signal : after(PROBE_MS)}).catch(error => {
        throw error instanceof Unreachable ? new Error("it was not sent, since there is no answer from the daemon")
                                           : error;
    });
    return send("api", {method : "POST", body : JSON.stringify(request)}).catch(error => {
        throw error instanceof Unreachable ? new Error("it was sent but not answered, and may still take effect")
                                           : error;
    });
}

/**
 * A refusal is shown in place of what was asked for.
 * @param {Error} error
 * @returns {HTMLElement[]}
 */
export function asBanner(error) {
    if (error instanceof Unreachable)
        throw error;
    return [ element("p", {class : "banner bad"}, error.message) ];
}
