// The view of one job, with its attempts and its output as it arrives.
import {read} from "./api.js";
import {element, link, table} from "./dom.js";
import {bytes, outcome, program, runTime, text, time} from "./format.js";
import {jobButton} from "./lists.js";

const TAIL_BYTES = 256 * 1024;

/** The end of one stream of one attempt. */
class Tail {
    /**
     * @param {number} id
     * @param {number} attempt
     * @param {string} stream
     */
    constructor(id, attempt, stream) {
        this.request = {id, attempt, stream, offset : 0, tail : TAIL_BYTES};
        this.decoder = new TextDecoder();
        this.text = "";
        this.isCut = false;
        this.hasEnded = false;
    }

    /** @returns {Promise<void>} */
    async readMore() {
        const {data, next, eof} = await read("logs", this.request);
        const piece = bytes(data);
        const hasGap = next - piece.length > this.request.offset;
        const whole = (hasGap ? "" : this.text) + this.decoder.decode(piece, {stream : !eof});
        this.text = whole.slice(-TAIL_BYTES);
        this.isCut ||= hasGap || whole.length > TAIL_BYTES;
        this.request.offset = next;
        this.hasEnded = eof;
    }
}

/** @type {{key: string, tails: Tail[]}} */
let shown = {key : "", tails : []};

/**
 * @param {Job} job
 * @param {number} attempt
 * @returns {Promise<Child[]>}
 */
async function output(job, attempt) {
    const key = `${job.id}.${attempt}`;
    if (!attempt)
        return [];
    if (shown.key !== key)
        shown = {key, tails : [ "stdout", "stderr" ].map(stream => new Tail(job.id, attempt, stream))};
    await Promise.all(shown.tails.filter(tail => !tail.hasEnded).map(tail => tail.readMore()));
    const parts = shown.tails.filter(tail => tail.text)
                      .map(({request : {stream}, isCut, text : content}) => element(
                               "section", {"data-key" : key + stream},
                               element("h2", {}, stream,
                                       isCut && element("span", {class : "muted"},
                                                        ` · its end; jobctl logs ${job.id} has all that was kept`)),
                               element("pre", {id : stream, tabindex : 0, "aria-label" : stream}, text(content))));
    return parts.length ? parts : [ element("h2", {}, "Output"), element("p", {class : "card"}, "None.") ];
}

/**
 * @param {Job} job
 * @returns {HTMLElement}
 */
function facts(job) {
    /** @type {[string, Child][]} */
    const known = [
        [ "Name", text(job.name) ],
        [ "Pool", link("jobs", {pool : job.pool}, job.pool) ],
        [ "Node", job.node ],
        [ "User", text(job.user) ],
        [ "Directory", text(job.cwd) ],
        [ "Batch", job.batch && link("jobs", {batch : text(job.batch)}, text(job.batch)) ],
        [ "Schedule", job.schedule ],
        [ "Submitted", time(job.submittedAt) ],
        [ "Waiting for", job.waitingFor ],
        [ "Leftovers", job.leftoversKilled && `${job.leftoversKilled} stopped in the background at its end` ],
        [ "Output", job.outputTruncated && "not all was kept" ],
    ];
    return element(
        "dl", {class : "facts"},
        ...known.filter(([, value ]) => value)
            .map(([ name, value ]) => element("div", {}, element("dt", {}, name), element("dd", {}, value))));
}

/** @type {View} */
export async function jobView(query) {
    const {job} = await read("get", {id : Number(query.get("id"))});
    const chosen = Number(query.get("attempt")) || job.attempt;
    const attempts =
        (job.attempts ?? [])
            .reverse()
            .map(each => ({
                     key : each.attempt,
                     cells : [
                         [ each.attempt === chosen ? element("b", {}, `${chosen} (shown)`)
                                                   : link("job", {id : job.id, attempt : each.attempt}, each.attempt) ],
                         [ outcome(each) ],
                         [ time(each.startedAt) ],
                         [ runTime(each) ],
                         [ text(each.error) ],
                     ],
                 }));
    return [
        element("div", {class : "row"}, element("h2", {}, `Job ${job.id} `, outcome(job)), jobButton(job)),
        element("pre", {id : "command"}, program(job)),
        facts(job),
        ...await output(job, chosen),
        element("h2", {"data-key" : "attempts"}, "Attempts"),
        table([ "Attempt", "Result", "Started", "Time", "Error" ], attempts, "It has not started."),
    ];
}
