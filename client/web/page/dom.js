// Builds and updates elements. Text only ever becomes text nodes, so nothing that a job says can be markup.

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
 * @param {Node} old
 * @param {Node} fresh
 * @returns {void}
 */
function update(old, fresh) {
    if (!(old instanceof Element && fresh instanceof Element)) {
        if (old.nodeValue !== fresh.nodeValue)
            old.nodeValue = fresh.nodeValue;
        return;
    }
    const follows = old.tagName === "PRE" && old.scrollTop + old.clientHeight >= old.scrollHeight - 4;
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
 * with a data-key is never reused for another, so a focused button cannot come to mean another job.
 * @param {Element} parent
 * @param {Child[]} children
 * @returns {void}
 */
export function patch(parent, children) {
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
 * @param {string} view
 * @param {Record<string, string | number>} query
 * @param {Child[]} children
 * @returns {HTMLElement}
 */
export function link(view, query, ...children) {
    const pairs = Object.entries(query).map(([ name, value ]) => [name, String(value)]);
    return element("a", {href : `#${view}?${new URLSearchParams(pairs)}`}, ...children);
}

/**
 * A button that sends `request` to the daemon.
 * @param {string} verb
 * @param {string} subject
 * @param {object} request
 * @returns {HTMLElement}
 */
export function action(verb, subject, request) {
    return element("button", {"data-request" : JSON.stringify(request), "aria-label" : `${verb} ${subject}`}, verb);
}

/**
 * The column titled "Command" takes the spare width, and an untitled one holds buttons.
 * @param {string[]} titles
 * @param {{key: string | number, cells: Child[][]}[]} rows
 * @param {string} whenEmpty
 * @returns {HTMLElement}
 */
export function table(titles, rows, whenEmpty) {
    if (!rows.length)
        return element("p", {class : "card"}, whenEmpty);
    /** @type {(content: Child[], column: number) => HTMLElement} */
    const cell = (content, column) => element(
        "td",
        {"data-title" : titles[column], class : titles[column] === "Command" ? "wide" : !titles[column] && "actions"},
        ...content);
    const head = element("tr", {}, ...titles.map(title => element("th", {scope : "col"}, title)));
    const body = rows.map(row => element("tr", {"data-key" : row.key}, ...row.cells.map(cell)));
    return element("div", {class : "card"},
                   element("table", {}, element("thead", {}, head), element("tbody", {}, ...body)));
}
