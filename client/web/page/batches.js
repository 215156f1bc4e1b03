// The view of batches.
import {read} from "./api.js";
import {action, element, heading, link, table} from "./dom.js";
import {count, duration, FAILURES, STATES, text, UNFINISHED} from "./format.js";

const BATCHES_A_PAGE = 20;

// How many of each batch's jobs had ended when it was first seen at work.
/** @type {Map<string, {at: number, ended: number}>} */
const firstSeen = new Map();

/**
 * @param {string} key
 * @param {number} ended
 * @param {number} left
 * @returns {string} by the pace since the page has been watching
 */
function timeLeft(key, ended, left) {
    if (!left || ended < (firstSeen.get(key)?.ended ?? 0))
        firstSeen.delete(key);
    if (!left)
        return "";
    const first = firstSeen.get(key) ?? {at : performance.now(), ended};
    firstSeen.set(key, first);
    return ended > first.ended
               ? `about ${duration(Math.ceil(left * (performance.now() - first.at) / 1000 / (ended - first.ended)))}`
               : "not known yet";
}

/**
 * @param {Batch} batch
 * @param {Figures} figures
 * @returns {Row}
 */
function batchRow({name : batch, counts}, figures) {
    /** @type {(states: string[]) => number} */
    const sum = states => states.reduce((total, state) => total + counts[state], 0);
    const key = JSON.stringify(batch);
    const ended = sum(STATES) - sum(UNFINISHED);
    const present = [...STATES.slice(3), ...[...UNFINISHED].reverse() ].filter(state => counts[state]);
    /** @type {(verb: string, op: string, states: string[]) => HTMLElement} */
    const button = (verb, op, states) =>
        action(`${verb} ${op === "retry" ? "failures" : "the rest"}`, `of batch ${text(batch)}`,
               {kind : "set", op, verb, filters : {batch, state : states.join(), allUsers : figures.isOwner}},
               sum(states) > 0);
    return {
        key,
        cells : [
            [ link("jobs", {batch}, text(batch)) ],
            [
                element("span", {class : "bar"},
                        ...present.map(state => element("i", {class : state, style : `flex-grow: ${counts[state]}`}))),
                `${count(ended)} of ${count(sum(STATES))}`
            ],
            [ timeLeft(key, ended, sum(UNFINISHED)) ],
            present
                .flatMap(state => [link("jobs", {batch, state},
                                        element("span", {class : state}, `${count(counts[state])} ${state}`)),
                                   " · "])
                .slice(0, -1),
            [ button("Retry", "retry", FAILURES), button("Cancel", "cancel", UNFINISHED) ],
        ],
    };
}

/**
 * @param {Batch[]} listed
 * @param {Figures} figures
 * @returns {Promise<Batch[]>} the batches with a running job that are not among those
 */
async function othersAtWork(listed, figures) {
    const {jobs} = await read("list", {state : "running", limit : 200});
    const names = new Map(jobs.flatMap(({batch}) => batch ? [ [ JSON.stringify(batch), batch ] ] : []));
    listed.forEach(({name}) => names.delete(JSON.stringify(name)));
    const counted = await Promise.allSettled([...names.values() ].map(async name => {
        const {ids} = await read("select", {batch : name, allUsers : figures.isOwner});
        return {name, counts : (await read("tally", {ids})).counts};
    }));
    // A clean may have come between the two requests.
    return counted.flatMap(each => each.status === "fulfilled" ? [ each.value ] : []);
}

/** @type {View} */
export async function batchesView(query, figures) {
    const from = Number(query.get("from")) || 0;
    const next = from + BATCHES_A_PAGE;
    const {batches} = await read("batch.list", {limit : next + 1});
    const listed = batches.slice(from, next);
    const rows = [...await othersAtWork(listed, figures), ...listed ].map(batch => batchRow(batch, figures));
    return [
        heading(from ? "Running and older batches" : "Running and newest batches"),
        table("batches", [ "Batch", "Progress", "Time left", "Jobs", "" ], rows,
              from ? "No older batches." : "No batches. `jobctl batch` makes one."),
        element("p", {class : "row"},
                from > 0 && link("batches", {from : Math.max(0, from - BATCHES_A_PAGE)}, "← Newer"),
                batches.length > next && link("batches", {from : next}, "Older →")),
    ];
}
