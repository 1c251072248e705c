// Builds elements, and brings the page in line with them. A string only ever becomes a text node.

const SVG_TAGS = new Set(["svg", "path"]);
const HANDLERS = ["onclick", "onsubmit", "onchange"];
const INVISIBLE = /[^\P{Cc}\n\t]|\p{Bidi_Control}/gu;

/** Shows the characters that would be hidden, or would reorder the text around them. */
function visible(text) {
  const escape = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(INVISIBLE, escape);
}

const isPresent = (value) => value !== null && value !== undefined && value !== false;

function toNodes(children) {
  return children
    .flat(Infinity)
    .filter(isPresent)
    .map((child) => (child instanceof Node ? child : new Text(visible(String(child)))));
}

/** As in element("a.button", { href }, "Open"). Null, undefined and false are left out. A first
 * child that is an object gives the attributes, so pass data of unknown shape in an array. */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);

  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) node[name] = value;
    else if (isPresent(value)) node.setAttribute(name, value);
  }
  if (classes.length > 0) node.classList.add(...classes);
  for (const child of toNodes(children)) node.append(child);
  return node;
}

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function update(node, model) {
  if (node.isEqualNode(model) && !model.querySelector?.("button") && !model.onclick) return;
  if (node instanceof Text) {
    node.data = model.data;
    return;
  }
  // What a person is typing stays, unless the field is given another value.
  if (node instanceof HTMLInputElement && node.defaultValue !== model.defaultValue) {
    node.value = model.defaultValue;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) node.setAttribute(name, value);
  for (const name of HANDLERS) node[name] = model[name];
  show(node, [...model.childNodes]);
}

/** Gives `parent` these children. It keeps the nodes that it can, by their tag and `data-key`, so
 * that focus, selection and scrolling outlast a refresh. */
export function show(parent, ...children) {
  const models = toNodes(children);
  const wanted = new Set(models.map(keyOf));

  for (const node of [...parent.childNodes]) {
    if (!wanted.has(keyOf(node))) node.remove();
  }
  let node = parent.firstChild;
  for (const model of models) {
    if (node && keyOf(node) === keyOf(model)) {
      update(node, model);
      node = node.nextSibling;
    } else {
      parent.insertBefore(model, node);
    }
  }
  while (parent.childNodes.length > models.length) parent.lastChild.remove();
}
