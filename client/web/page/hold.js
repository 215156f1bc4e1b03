// Keeps in place what the user is pointing at, has the focus on, or has selected.

/**
 * @param {Element} area
 * @returns {boolean}
 */
export function isInUse(area) {
    const selection = getSelection();
    return area.matches(":hover") || !!area.querySelector(":focus-visible, input:checked") ||
           (!!selection && !selection.isCollapsed && area.contains(selection.anchorNode));
}

/** @returns {Element | undefined} */
function aim() {
    return [...document.querySelectorAll("main :is(tr, a, button, label, pre):hover") ].pop() ??
           document.querySelector("main :focus-visible") ?? undefined;
}

/**
 * Runs `update`, and then scrolls by as much as that has moved the user's aim. Where the page ends, it is lengthened.
 * @param {() => void} update
 * @returns {void}
 */
export function withAimKept(update) {
    const target = aim();
    const before = target?.getBoundingClientRect().top ?? 0;
    const style = document.body.style;
    style.minHeight = target ? `${scrollY + innerHeight}px` : "";
    style.paddingTop = "";
    update();
    if (!target?.isConnected)
        return;
    const wanted = scrollY + target.getBoundingClientRect().top - before;
    style.paddingTop = `${Math.max(0, -wanted)}px`;
    style.minHeight = `${Math.max(0, wanted) + innerHeight}px`;
    if (Math.abs(Math.max(0, wanted) - scrollY) >= 1) // else it would cut short the user's own scrolling
        scrollTo(scrollX, Math.max(0, wanted));
}
