// The view of one job, with its attempts and its output as it arrives.
import {asBanner, read} from "./api.js";
import {element, heading, link, table} from "./dom.js";
import {amounts, FAILURES, outcome, program, runTime, text, time} from "./format.js";
import {jobButtons, jobState} from "./jobs.js";
import {output} from "./output.js";

const MOST_LINKS = 20;

/**
 * @param {number[] | undefined} ids
 * @returns {Child}
 */
function linksTo(ids) {
    return !!ids?.length && element("span", {}, ...ids.slice(0, MOST_LINKS).flatMap(id => [link("job", {id}, id), " "]),
                                    ids.length >= MOST_LINKS && "…");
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
        [ "Batch", job.batch && link("jobs", {batch : job.batch}, text(job.batch)) ],
        [ "Schedule", job.schedule && link("schedules", {name : job.schedule}, job.schedule) ],
        [ "Submitted", time(job.submittedAt) ],
        [ "Needs", amounts(job.needs) ],
        [ "Place in the queue", job.position ],
        [ "Reason", text(job.reason) ],
        [ "After", linksTo(job.after) ],
        [ "After the end of", linksTo(job.afterAny) ],
        [ "After a failure of", linksTo(job.afterFailure) ],
        [ "Awaited by", linksTo(job.dependants) ],
        [ "Leftovers", job.leftoversKilled && `${job.leftoversKilled} stopped in the background at its end` ],
        [ "Output", job.outputTruncated && "not all was kept" ],
    ];
    return element("dl", {class : "facts"},
                   ...known.filter(([, value ]) => value)
                       .map(([ name, value ]) => element("div", {"data-key" : name}, element("dt", {}, name),
                                                         element("dd", {}, value))));
}

/** @type {View} */
export async function jobView(query) {
    const {job} = await read("get", {id : Number(query.get("id"))});
    const chosen = Number(query.get("attempt")) || job.attempt;
    const shown = job.attempts?.find(each => each.attempt === chosen);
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
        element("div", {class : "row title"}, element("h2", {}, `Job ${job.id} `, jobState(job)),
                element("span", {}, ...jobButtons(job))),
        element("pre", {id : "command"}, program(job)),
        shown?.error &&
            element("p", {class : "banner bad", "data-key" : "error"}, `Attempt ${chosen}: ${text(shown.error)}`),
        facts(job),
        ...await output(job, shown, FAILURES.includes(shown?.state ?? "")).catch(asBanner),
        heading("Attempts"),
        table("attempts", [ "Attempt", "Result", "Started", "Time", "Error" ], attempts, "It has not started."),
    ];
}
