// Requests to the daemon, through jobctl-web.

/** The daemon, or jobctl-web itself, cannot be reached. */
export class Unreachable extends Error {}

/**
 * @param {string} url
 * @param {RequestInit} options
 * @returns {Promise<any>}
 */
async function send(url, options) {
    const response = await fetch(url, options).catch(() => null);
    if (response?.headers.get("Content-Type") !== "application/json")
        throw new Unreachable("The page has lost `jobctl web`. Run it again, and open the new URL.");
    if (response.status === 503)
        throw new Unreachable("The daemon does not answer. This is what was last seen; trying again.");
    const reply = await response.json();
    if (!reply.ok)
        throw new Error(reply.error.message);
    return reply;
}

/**
 * @template {keyof Replies} Op
 * @param {Op} op
 * @param {object} fields
 * @returns {Promise<Replies[Op]>}
 */
export function read(op, fields = {}) {
    return send("api?" + encodeURIComponent(JSON.stringify({op, ...fields})), {});
}

/**
 * @param {object} request
 * @returns {Promise<void>}
 */
export async function change(request) {
    await send("api", {method : "POST", body : JSON.stringify(request)});
}
