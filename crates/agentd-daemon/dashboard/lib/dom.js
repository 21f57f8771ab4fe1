// Building elements. Strings only ever become text nodes, so nothing that a session wrote is markup.

/** @typedef {Node | string | false | null | undefined | any[]} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} [properties] A string is the class.
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  element.append(...nodes(children));
  return element;
}

/** @param {Child} child @returns {(Node | string)[]} */
function nodes(child) {
  return Array.isArray(child) ? child.flatMap(nodes) : child ? [child] : [];
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  element.replaceChildren(...nodes(children));
}

/** @param {string} selector @returns {HTMLElement} */
export function find(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** @type {WeakMap<Element, string>} */
const shown = new WeakMap();

/**
 * Fills `element` if `data` has changed. The keyboard's focus stays.
 * @template Data
 * @param {Element} element @param {Data} data @param {(data: Data) => Child} render
 */
export function update(element, data, render) {
  const state = JSON.stringify(data);
  if (shown.get(element) === state) return;
  shown.set(element, state);
  const controls = () => [...element.querySelectorAll("a, button")];
  /** @param {Element} control */
  const identity = (control) => control.getAttribute("name") ?? control.getAttribute("href");
  const focused = controls().find((control) => control === document.activeElement);
  const name = focused && identity(focused);
  fill(element, render(data));
  const twin = name && controls().find((control) => identity(control) === name);
  if (twin instanceof HTMLElement) twin.focus({ preventScroll: true });
}

/**
 * Adds to a scrolling box, and follows its end unless the reader has scrolled away from that.
 * @param {HTMLElement} box @param {() => void} add
 */
export function following(box, add) {
  const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 40;
  add();
  if (isAtEnd) box.scrollTop = box.scrollHeight;
}
