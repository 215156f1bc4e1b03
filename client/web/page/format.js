// The daemon's values, for people to read.
import {element} from "./dom.js";

export const STATES = [
    "waiting", "queued", "running", "succeeded", "failed", "timedOut", "cancelled", "discarded", "skipped",
    "interrupted"
];
export const UNFINISHED = STATES.slice(0, 3);
export const FAILURES = [ "failed", "timedOut", "interrupted" ];

/** How far the daemon's clock is ahead of the browser's. */
let clockOffset = 0;

/**
 * @param {string} value
 * @returns {void}
 */
export function setClock(value) {
    clockOffset = Date.parse(value) - Date.now();
}

/** @returns {number} */
export function now() {
    return Date.now() + clockOffset;
}

/**
 * @param {Bytes} value
 * @returns {Uint8Array}
 */
export function bytes(value) {
    return typeof value === "string" ? new TextEncoder().encode(value)
                                     : Uint8Array.from(atob(value.base64), letter => letter.charCodeAt(0));
}

/**
 * Control characters and direction overrides are shown as escapes.
 * @param {Bytes | null | undefined} value
 * @returns {string}
 */
export function text(value) {
    const plain = !value ? "" : typeof value === "string" ? value : new TextDecoder().decode(bytes(value));
    return plain.replaceAll("\r\n", "\n").replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, letter => {
        const code = letter.charCodeAt(0).toString(16);
        return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
    });
}

/**
 * @param {Program} job
 * @returns {string}
 */
export function program(job) {
    /** @type {(word: string) => string} */
    const quote = word => /^[\w+=:,./@%-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
    return job.argv ? job.argv.map(word => quote(text(word))).join(" ") : text(job.command);
}

/**
 * @param {Limit} value
 * @returns {string}
 */
export function count(value) {
    return value === "unbounded" ? "∞" : value.toLocaleString("en");
}

/**
 * @param {number} seconds
 * @returns {string}
 */
export function duration(seconds) {
    if (seconds < 60)
        return seconds < 1 ? `${Math.round(seconds * 1000)}ms` : `${Number(seconds.toFixed(1))}s`;
    const [large, small, names] = seconds < 3600    ? [ 60, 1, "ms" ]
                                  : seconds < 86400 ? [ 3600, 60, "hm" ]
                                                    : [ 86400, 3600, "dh" ];
    const rest = Math.floor(seconds % large / small);
    return Math.floor(seconds / large) + names[0] + (rest ? rest + names[1] : "");
}

/**
 * For a setting, which must not be rounded.
 * @param {number} seconds
 * @returns {string}
 */
export function exactDuration(seconds) {
    const parts = [ seconds / 86400, seconds % 86400 / 3600, seconds % 3600 / 60 ].map(Math.floor);
    return [...parts, Number((seconds % 60).toFixed(3)) ]
        .map((part, index) => part ? part + "dhms"[index] : "")
        .join("");
}

/**
 * @param {number} value
 * @returns {string}
 */
export function size(value) {
    const power = Math.min(4, Math.floor(Math.log2(Math.max(1, value)) / 10));
    return `${Number((value / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/**
 * @param {string} name
 * @param {number} value
 * @returns {string}
 */
export function amount(name, value) {
    return name === "memory" ? size(value) : String(value);
}

/**
 * @param {Record<string, number> | undefined} held
 * @returns {string}
 */
export function amounts(held) {
    /** @type {(name: string, value: number) => string} */
    const unit = (name, value) => value === 1 ? name.replace(/^([cg]pu)s$/, "$1") : name;
    return Object.entries(held ?? {})
        .map(([ name, value ]) => `${amount(name, value)} ${unit(name, value)}`)
        .join(", ");
}

/**
 * With its zone, and with as much of the date as differs from today's.
 * @param {string | number | null | undefined} value
 * @returns {string}
 */
export function time(value) {
    if (!value)
        return "";
    const [moment, today] = [ new Date(value), new Date(now()) ];
    const year = moment.getFullYear() === today.getFullYear() ? undefined : "numeric";
    const day = moment.toDateString() === today.toDateString()
                    ? ""
                    : moment.toLocaleDateString("en", {year, month : "short", day : "numeric"}) + " ";
    return day + moment.toLocaleTimeString(
                     "en-GB", {hour : "2-digit", minute : "2-digit", second : "2-digit", timeZoneName : "short"});
}

/**
 * @param {Attempt} attempt
 * @returns {string}
 */
export function runTime(attempt) {
    if (!attempt.startedAt || attempt.state === "interrupted")
        return "";
    const end = attempt.finishedAt ? Date.parse(attempt.finishedAt) : now();
    return duration(Math.max(0, end - Date.parse(attempt.startedAt)) / 1000);
}

/**
 * @param {Attempt} attempt
 * @returns {HTMLElement}
 */
export function outcome(attempt) {
    const detail = attempt.signal ? ` (signal ${attempt.signal})`
                   : attempt.exitCode ? ` (exit ${attempt.exitCode})`
                                      : "";
    return element("span", {class : `state ${attempt.state}`}, attempt.state + detail);
}
