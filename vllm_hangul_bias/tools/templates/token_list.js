"use strict";
const byId = (id) => document.getElementById(id);
const lists = JSON.parse(byId("token-lists").textContent);
const FIRST_ROWS = 25;
const MORE_ROWS = 200;
const utf8 = new TextEncoder();
let matches = [];

const hex = (value) => value.toString(16).padStart(2, "0");
// A byte that is no character arrives as a lone surrogate.
const isByte = (character) => /\p{Cs}/u.test(character);
const bytesOf = (character) =>
  isByte(character) ? [character.charCodeAt(0) & 0xff] : [...utf8.encode(character)];
const hexOf = (text) => [...text].flatMap(bytesOf).map(hex).join(" ");
const visible = (text) =>
  text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (character) => {
    if (isByte(character)) return `\\x${hexOf(character)}`;
    const named = { "\n": "\\n", "\r": "\\r", "\t": "\\t" }[character];
    return named ?? `\\u{${hex(character.codePointAt(0))}}`;
  });
const chosenList = () => lists[byId("model").value];

function listCategories() {
  const chosen = byId("category").value;
  const names = [...new Set(chosenList().categories.flat())].sort();
  const options = names.map((name) => new Option(name, name, false, name === chosen));
  byId("category").replaceChildren(new Option("every category", ""), ...options);
}

function search() {
  const list = chosenList();
  const query = byId("search").value;
  const category = byId("category").value;
  const bytes = /^[0-9a-f]{2}( [0-9a-f]{2})+$/i.test(query) && query.toLowerCase();
  if (bytes) list.hexes ??= list.texts.map(hexOf);
  const wanted = list.categories.map((names) => !category || names.includes(category));
  const exact = [];
  const partial = [];
  list.texts.forEach((text, id) => {
    if (id < list.first || !wanted[list.classes[id]]) return;
    if (query && (text === query || String(id) === query || (bytes && list.hexes[id] === bytes))) {
      exact.push(id);
    } else if (text.includes(query) || (bytes && list.hexes[id].includes(bytes))) {
      partial.push(id);
    }
  });
  matches = exact.concat(partial);
  byId("tokens").replaceChildren();
  showRows(FIRST_ROWS);
}

function showRows(count) {
  const list = chosenList();
  const body = byId("tokens");
  for (const id of matches.slice(body.rows.length, body.rows.length + count)) {
    const row = body.insertRow();
    Object.assign(row.insertCell(), { textContent: id, className: "number" });
    const token = row.insertCell().appendChild(document.createElement("code"));
    token.textContent = visible(list.texts[id]);
    row.insertCell().textContent = hexOf(list.texts[id]);
    row.insertCell().textContent = list.categories[list.classes[id]].join(", ");
  }
  byId("found").textContent = `${body.rows.length} of ${matches.length.toLocaleString("en")} tokens`;
  byId("more").hidden = body.rows.length === matches.length;
}

byId("model").addEventListener("input", listCategories);
byId("filters").addEventListener("input", search);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", () => showRows(MORE_ROWS));
listCategories();
search();
