"use strict";
// Tokens and queries are compared as byte strings, which hold one character for each byte.
const byId = (id) => document.getElementById(id);
const { lists, byteLevel } = JSON.parse(byId("token-data").textContent);
const FIRST_ROWS = 25;
const MORE_ROWS = 200;
const ESCAPED = { "\n": "\\n", "\r": "\\r", "\t": "\\t", "\\": "\\\\" };
const UTF8_SHAPE = /[\xc0-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf7][\x80-\xbf]{3}|./gs;
let matches = [];

const hex = (value) => value.toString(16).padStart(2, "0");
const hexOf = (bytes) => [...bytes].map((byte) => hex(byte.charCodeAt(0)));
const byteOf = (digits) => String.fromCharCode(parseInt(digits, 16));
const bytesOf = (text) => String.fromCharCode(...new TextEncoder().encode(text));

function chosenList() {
  const list = lists[byId("model").value];
  if (!list.tokens) {
    const joined = atob(list.bytes);
    let end = 0;
    list.tokens = list.lengths.map((length) => joined.slice(end, (end += length)));
  }
  return list;
}

// Returns a token as text, with an escape for each invisible character and each stray byte.
function shown(token) {
  return token.replace(UTF8_SHAPE, (bytes) => {
    try {
      const character = decodeURIComponent(`%${hexOf(bytes).join("%")}`);
      const isInvisible = /(?! )[\p{C}\p{Z}]/u.test(character);
      return ESCAPED[character] ?? (isInvisible ? `\\u{${hex(character.codePointAt(0))}}` : character);
    } catch {
      return `\\x${hexOf(bytes).join("\\x")}`;
    }
  });
}

// The inverse of `shown`.
function unescaped(query) {
  const escapes = /\\x(\p{AHex}{2})|\\u\{((?:10|\p{AHex})?\p{AHex}{1,4})\}|\\[nrt\\]/gu;
  return bytesOf(query).replace(escapes, (escape, byte, codePoint) => {
    if (byte) return byteOf(byte);
    if (codePoint) return bytesOf(String.fromCodePoint(parseInt(codePoint, 16)));
    return Object.keys(ESCAPED).find((character) => ESCAPED[character] === escape);
  });
}

// Reads a query as the list shows text, then as it was typed, in either Unicode form.
const textReadings = (query) => [
  unescaped(query),
  ...[query, query.normalize("NFC"), query.normalize("NFD")].map(bytesOf),
];

// Reads a query as bytes in hex, or as a tokenizer's own files spell a token.
function codeReadings(query) {
  const readings = [
    bytesOf(query.replace(/[▁␣]/g, " ").replace(/^##(?=.)/, "")).replace(
      /<0x(\p{AHex}{2})>/gu,
      (_, byte) => byteOf(byte),
    ),
  ];
  const bytes = [...query].map((character) => byteLevel[character.codePointAt(0)]);
  if (!bytes.includes(undefined)) readings.push(String.fromCharCode(...bytes));
  const typed = query.match(/^(\p{AHex}{2}(?: +\p{AHex}{2})*)(?: +(\p{AHex}))? *$/u);
  if (typed) {
    // A last byte that is half typed may still become any of 16.
    const ends = typed[2] ? [..."0123456789abcdef"].map((low) => byteOf(typed[2] + low)) : [""];
    readings.push(...ends.map((end) => typed[1].split(/ +/).map(byteOf).join("") + end));
  }
  return readings;
}

function search() {
  const { tokens, categories, classes, first } = chosenList();
  const query = byId("search").value;
  const category = byId("category").value;
  const wanted = categories.map((names) => !category || names.includes(category));
  const ids = tokens.map((_, id) => id).filter((id) => id >= first && wanted[classes[id]]);
  const holding = (parts) => ids.filter((id) => parts.some((part) => tokens[id].includes(part)));
  matches = ids;
  if (query) {
    const texts = [...new Set(textReadings(query))];
    const codes = codeReadings(query).filter((reading) => !texts.includes(reading));
    const asText = holding(texts);
    const asCode = holding(codes);
    const equal = (among, reading) => among.filter((id) => tokens[id] === reading);
    const ranked = [
      ids.filter((id) => id === (/^\d+$/.test(query.trim()) && Number(query))),
      ...texts.map((reading) => equal(asText, reading)),
      ...codes.map((reading) => equal(asCode, reading)),
      // `be` is a word before it is a byte, so tokens that only hold that byte are left out.
      asText.length ? asText : asCode,
    ];
    matches = [...new Set(ranked.flat())];
  }
  byId("tokens").replaceChildren();
  showRows(FIRST_ROWS);
}

function showRows(count) {
  const { tokens, categories, classes } = chosenList();
  const body = byId("tokens");
  for (const id of matches.slice(body.rows.length, body.rows.length + count)) {
    const row = body.insertRow();
    Object.assign(row.insertCell(), { textContent: id, className: "number" });
    row.insertCell().appendChild(document.createElement("code")).textContent = shown(tokens[id]);
    row.insertCell().textContent = hexOf(tokens[id]).join(" ");
    row.insertCell().textContent = categories[classes[id]].join(", ");
  }
  byId("found").textContent = `${body.rows.length} of ${matches.length.toLocaleString("en")} tokens`;
  byId("more").hidden = body.rows.length === matches.length;
}

byId("filters").addEventListener("input", search);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", () => showRows(MORE_ROWS));
// After Back, the browser restores the controls later than this script runs, and tells no one.
addEventListener("pageshow", search);
