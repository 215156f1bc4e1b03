// Sets of jobs, as the protocol has them: ids and ranges of ids.
import {text} from "./format.js";

const RANGES_A_REQUEST = 2000;
const JOBS_A_REQUEST = 5000; // few enough to be answered in time
const RANGES_NAMED = 5;

/**
 * @param {IdSet | undefined} ids
 * @returns {[number, number][]}
 */
export function rangesOf(ids) {
    return (ids ?? []).map(each => Array.isArray(each) ? each : [ each, each ]);
}

/**
 * @param {IdSet | undefined} ids
 * @returns {number}
 */
export function sizeOf(ids) {
    return rangesOf(ids).reduce((sum, [ first, last ]) => sum + last - first + 1, 0);
}

/**
 * @param {IdSet} ids
 * @returns {IdSet[]} each small enough for one request
 */
export function inParts(ids) {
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
 * @param {IdSet} ids
 * @param {SetAct["filters"]} filters
 * @returns {string} which jobs a question is about
 */
export function describeSet(ids, {allUsers, state : _, ...named}) {
    const ranges = rangesOf(ids).map(([ first, last ]) => first === last ? first : `${first}–${last}`);
    const listed = ranges.slice(0, RANGES_NAMED).join(", ") + (ranges.length > RANGES_NAMED ? " and more" : "");
    const filters =
        Object.entries(named).map(([ name, value ]) => `${name === "grep" ? "search" : name} ${text(value)}`);
    return [
        `${sizeOf(ids) === 1 ? "Job" : "Jobs"} ${listed}`, ...filters,
        ...(allUsers && filters.length ? [ "of any user" ] : [])
    ].join(" · ");
}
