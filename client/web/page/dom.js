// Builds and updates elements. Text only ever becomes text nodes, so nothing that a job says can be markup.
import {isInUse} from "./hold.js";

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 * @returns {HTMLElement}
 */
export function element(tag, attributes = {}, ...children) {
    const made = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes))
        if (value !== false && value !== null && value !== undefined)
            made.setAttribute(name, value === true ? "" : String(value));
    made.append(...nodes(children));
    return made;
}

/**
 * @param {Child[]} children
 * @returns {Node[]}
 */
function nodes(children) {
    return children.filter(child => child || child === 0)
        .map(child => child instanceof Node ? child : new Text(String(child)));
}

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
    return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {Node} node
 * @returns {string}
 */
function identity(node) {
    return node.nodeName + (node instanceof HTMLElement && node.dataset.key || "");
}

/**
 * Leaves what the two begin with alone, and with it a selection there.
 * @param {Text} old
 * @param {string} wanted
 * @returns {void}
 */
function updateText(old, wanted) {
    const text = old.data;
    let same = wanted.startsWith(text) ? text.length : 0;
    while (same < text.length && text[same] === wanted[same])
        same++;
    if (text !== wanted)
        old.replaceData(same, text.length - same, wanted.slice(same));
}

/**
 * Nothing comes, goes or moves. What would have gone is marked, and its buttons do nothing.
 * @param {Element} parent
 * @param {Node[]} fresh
 * @returns {void}
 */
function updateInPlace(parent, fresh) {
    for (const old of parent.children) {
        const match = fresh.find(node => identity(node) === identity(old));
        if (match) {
            update(old, match);
            continue;
        }
        old.classList.add("left");
        old.querySelectorAll("button").forEach(button => button.setAttribute("aria-disabled", "true"));
    }
    parent.toggleAttribute("data-is-behind", [...parent.children ].map(identity).join() !== fresh.map(identity).join());
}

/**
 * @param {Node} old
 * @param {Node} fresh
 * @returns {void}
 */
function update(old, fresh) {
    if (!(old instanceof Element && fresh instanceof Element)) {
        updateText(/** @type {Text} */ (old), fresh.nodeValue ?? "");
        return;
    }
    const follows = old.tagName === "PRE" && old.scrollTop + old.clientHeight >= old.scrollHeight - 4 &&
                    !(getSelection()?.type === "Range" && isInUse(old));
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames() ])) {
        const value = fresh.getAttribute(name);
        if (value === null)
            old.removeAttribute(name);
        else if (value !== old.getAttribute(name))
            old.setAttribute(name, value);
    }
    patch(old, [...fresh.childNodes ]);
    if (follows)
        old.scrollTop = old.scrollHeight;
}

/**
 * Gives `parent` these children. It keeps the elements that stay, and with them focus, selection and scrolling. One
 * with a data-key is never reused for another, so a focused button cannot come to mean another job. One with
 * data-holds keeps its children in their places while the user is at them.
 * @param {Element} parent
 * @param {Child[]} children
 * @returns {void}
 */
export function patch(parent, children) {
    if (parent.hasAttribute("data-holds") && parent.children.length && isInUse(parent)) {
        updateInPlace(parent, nodes(children));
        return;
    }
    const unused = [...parent.childNodes ];
    const wanted = nodes(children).map(fresh => {
        const index = unused.findIndex(old => identity(old) === identity(fresh));
        if (index < 0)
            return fresh;
        const [old] = unused.splice(index, 1);
        update(old, fresh);
        return old;
    });
    unused.forEach(old => old.remove());
    wanted.forEach((node, index) => {
        if (parent.childNodes[index] !== node)
            parent.insertBefore(node, parent.childNodes[index] ?? null);
    });
}

/**
 * Bytes that are not text travel in a parameter whose name ends with 64.
 * @param {string} view
 * @param {Query} query
 * @returns {string}
 */
export function address(view, query) {
    const pairs = Object.entries(query).flatMap(([ name, value ]) => value === undefined || value === null ? []
                                                                     : typeof value === "object"
                                                                         ? [ [ name + "64", value.base64 ] ]
                                                                         : [ [ name, String(value) ] ]);
    return `#${view}?${new URLSearchParams(pairs)}`;
}

/**
 * @param {string} view
 * @param {Query} query
 * @param {Child[]} children
 * @returns {HTMLElement}
 */
export function link(view, query, ...children) {
    return element("a", {href : address(view, query)}, ...children);
}

/**
 * A button for one of the acts in acts.js. It keeps its place while it does not apply, so no other can take that.
 * @param {string} verb
 * @param {string} subject
 * @param {Act} act
 * @param {boolean} applies
 * @returns {HTMLElement}
 */
export function action(verb, subject, act, applies = true) {
    return element("button", {
        type : "button",
        "data-key" : verb,
        "data-act" : JSON.stringify(act),
        "aria-label" : `${verb} ${subject}`,
        "aria-disabled" : !applies && "true"
    },
                   verb);
}

/**
 * @param {string} verb
 * @param {string} subject
 * @param {object} request
 * @param {string} done what is true once the daemon has agreed
 * @param {boolean} applies
 * @returns {HTMLElement}
 */
export function order(verb, subject, request, done, applies) {
    return action(verb, subject, {kind : "order", request, done}, applies);
}

/**
 * @param {string} title
 * @param {Child[]} more
 * @returns {HTMLElement}
 */
export function heading(title, ...more) {
    return element("h2", {"data-key" : title}, title, " ", ...more);
}

/**
 * The column titled "Command" takes the spare width, and an untitled one holds buttons.
 * @param {string} name
 * @param {string[]} titles
 * @param {Row[]} rows
 * @param {string} whenEmpty
 * @returns {HTMLElement}
 */
export function table(name, titles, rows, whenEmpty) {
    /** @type {(content: Child[], column: number) => HTMLElement} */
    const cell = (content, column) => element(
        "td",
        {"data-title" : titles[column], class : titles[column] === "Command" ? "wide" : !titles[column] && "actions"},
        ...content);
    const head = element("tr", {}, ...titles.map(title => element("th", {scope : "col"}, title)));
    const body = rows.map(row => element("tr", {"data-key" : row.key}, ...row.cells.map(cell)));
    return element("div", {class : "card", id : name, "data-key" : name},
                   element("table", {}, element("thead", {}, head), element("tbody", {"data-holds" : true}, ...body)),
                   element("p", {class : "when-empty"}, whenEmpty));
}
