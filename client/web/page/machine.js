// Resources and who holds them, and a cluster's nodes.
import {read} from "./api.js";
import {element, heading, link, order, table} from "./dom.js";
import {amount, amounts, count, text, time} from "./format.js";

/**
 * @param {string} name
 * @param {Resource} resource
 * @returns {string}
 */
function usage(name, {inUse, total}) {
    return `${amount(name, inUse)} of ${amount(name, total ?? 0)}`;
}

/**
 * A row for each resource, and below it one for each of its devices.
 * @param {Record<string, Resource>} resources
 * @param {string} node
 * @param {Job[]} running
 * @returns {Row[]}
 */
function resourceRows(resources, node, running) {
    return Object.entries(resources).filter(([, {total} ]) => total).flatMap(([ name, resource ]) => {
        const holders = [...resource.jobs ?? [], ...resource.others ?? [] ];
        /** @type {(holder: Holder) => Child[]} */
        const describe = ({id, user}) =>
            id ? [ link("job", {id}, `job ${id}`), ` of ${text(running.find(job => job.id === id)?.user)} ` ]
               : [ `a job of ${text(user)} ` ];
        const devices = (resource.devices ?? []).map(device => {
            const own = holders.filter(holder => holder.devices?.includes(device)).flatMap(describe);
            return {
                key : `${node} ${name} ${device}`,
                cells : [ [ element("span", {class : "device"}, text(device)) ], own.length ? own : [ "free" ] ]
            };
        });
        const whole = [ element("progress", {value : resource.inUse, max : resource.total}), usage(name, resource) ];
        return [ {key : `${node} ${name}`, cells : [ [ node && `${node}: `, name ], whole ]}, ...devices ];
    });
}

/**
 * @param {UserUsage[]} users
 * @returns {Promise<Child[]>}
 */
export async function resourcesSection(users) {
    const {resources, nodes} = await read("resources", {wait : false});
    const ids = Object.values(resources).flatMap(each => each.jobs ?? []).filter(job => job.devices).map(job => job.id);
    const running = ids.length ? (await read("list", {ids, limit : ids.length})).jobs : [];
    const rows =
        Object.entries(nodes ?? {"" : {resources}}).flatMap(([ node,
                                                               own ]) => resourceRows(own.resources, node, running));
    const byUser = users.filter(user => user.running + user.queued)
                       .map(({user, running : runs, queued, held}) => ({
                                key : text(user),
                                cells : [ [ text(user) ], [ count(runs) ], [ count(queued) ], [ amounts(held) ] ]
                            }));
    return [
        heading("Resources"), element("div", {class : "pair", "data-key" : "resources"},
                                      table("resources", [ "Resource", "In use" ], rows, "None are known."),
                                      table("users", [ "User", "Running", "Queued", "Holds" ], byUser,
                                            "No user has a job running or queued."))
    ];
}

/**
 * @param {ClusterNode} node
 * @param {boolean} isOwner
 * @returns {Row}
 */
function nodeRow({name, live, draining, claims, pools, resources, labels, lastHeartbeatAt}, isOwner) {
    const [state, kind] = !live ? [ `down since ${time(lastHeartbeatAt)}`, "bad" ]
                          : draining? [ claims ? "draining" : "drained", "warn" ]
                                : [ "up", "good" ];
    const workers = Object.entries(pools)
                        .filter(([ pool ]) => pool !== "notices+")
                        .reduce((sum, [, pool ]) => sum + pool.corePoolSize, 0);
    const used =
        Object.entries(resources).filter(([, {total} ]) => total).map(([ what,
                                                                         each ]) => `${usage(what, each)} ${what}`);
    return {
        key : name,
        cells : [
            [ name ],
            [ element("span", {class : `state ${kind}`}, state) ],
            [ element("progress", {value : claims, max : Math.max(workers, claims, 1)}), `${count(claims)} running` ],
            live ? used.map(line => element("div", {}, line)) : [],
            [ labels.map(text).join(" ") ],
            isOwner ? [
                order("Drain", `node ${name}`, {op : "node.drain", node : name}, `Node ${name} takes no more jobs.`, !draining),
                order("Resume", `node ${name}`, {op : "node.resume", node : name}, `Node ${name} may take jobs again.`, draining)
            ] : [],
        ],
    };
}

/** @type {View} */
export async function nodesView(_, {nodes, isOwner}) {
    return [
        heading("Nodes"), table("nodes", [ "Node", "State", "Load", "Resources", "Labels", "" ],
                                (nodes ?? []).map(node => nodeRow(node, isOwner)),
                                "This is one daemon. `jobctl --cluster web` shows a cluster.")
    ];
}
