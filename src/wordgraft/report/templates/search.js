// Users' words reach the page only through textContent, so they are never markup.
const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("search-data").textContent);
const { words, count, examples } = data;
const query = getElement("query");
const maxShortLength = Number(query.dataset.maxShortLength);
const MAX_SUGGESTIONS = 8;

// Word lookup

// Must match the key normalization in vectors/keys.py.
const normalizeKey = (word) => word.toLowerCase().normalize("NFC").replace(/[- ]/g, "_");
const stripMarks = (form) => form.normalize("NFD").replace(/[\p{M}_'’]/gu, "");
const plainWords = data.plainWords ?? words;
const forms = plainWords.map(normalizeKey);
const strippedForms = forms.map(stripMarks);

function findRow(typed) {
  const text = typed.trim().normalize("NFC").replace(/\s+/g, " ");
  if (!text) return -1;
  const matches = [
    words.indexOf(typed),
    plainWords.indexOf(text),
    plainWords.indexOf(text.toLowerCase()),
    forms.indexOf(normalizeKey(text)),
  ];
  return matches.find((row) => row >= 0) ?? -1;
}

// Optimal string alignment distance: transposing two adjacent letters is one edit.
function computeEditDistance(first, second) {
  const rows = [Array.from({ length: second.length + 1 }, (_, j) => j)];
  for (let i = 1; i <= first.length; i++) {
    const row = [i];
    for (let j = 1; j <= second.length; j++) {
      const substitutionCost = first[i - 1] === second[j - 1] ? 0 : 1;
      row[j] = Math.min(rows[i - 1][j] + 1, row[j - 1] + 1, rows[i - 1][j - 1] + substitutionCost);
      if (i > 1 && j > 1 && first[i - 1] === second[j - 2] && first[i - 2] === second[j - 1]) {
        row[j] = Math.min(row[j], rows[i - 2][j - 2] + 1);
      }
    }
    rows.push(row);
  }
  return rows[first.length][second.length];
}

// Order: exact matches without diacritics, prefix matches, words of a phrase, then typos.
function listSuggestions(typed, matchedRow) {
  const form = normalizeKey(typed.trim());
  const stripped = stripMarks(form);
  const filterRows = (predicate) =>
    [...strippedForms.keys()].filter((row) => predicate(strippedForms[row], row));
  const rows = filterRows((word) => word === stripped);
  rows.push(...filterRows((word) => word.startsWith(stripped)).slice(0, MAX_SUGGESTIONS + 1));
  if (matchedRow < 0 && rows.length < MAX_SUGGESTIONS) {
    const parts = form.split("_");
    const matchWithin = (edits) => (word) =>
      Math.abs(word.length - stripped.length) <= edits &&
      computeEditDistance(word, stripped) <= edits;
    rows.push(...filterRows((_, row) => parts.includes(forms[row])));
    const typoRows = filterRows(matchWithin(1));
    rows.push(...(typoRows.length || stripped.length < 5 ? typoRows : filterRows(matchWithin(2))));
  }
  const others = [...new Set(rows)].filter((row) => row !== matchedRow);
  return others.slice(0, MAX_SUGGESTIONS).map((row) => words[row]);
}

// Membership test against BloomFilter in word_search.py

const decodeBase64 = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));

function computeCrc32(bytes) {
  let crc = ~0;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? (crc >>> 1) ^ 0xedb88320 : crc >>> 1;
  }
  return ~crc >>> 0;
}

function mayContain(filter, form) {
  filter.bytes ??= decodeBase64(filter.bits);
  const size = BigInt(8 * filter.bytes.length);
  let hash = computeCrc32(new TextEncoder().encode(form));
  for (let probe = 0; probe < filter.probes; probe++) {
    const bit = Number((BigInt(hash) * size) >> 32n);
    if (!(filter.bytes[bit >> 3] & (1 << (bit & 7)))) return false;
    hash = (Math.imul(hash, 1664525) + 1013904223) >>> 0;
  }
  return true;
}

function explainAbsence(text) {
  const matches = data.filters.filter((filter) => mayContain(filter, normalizeKey(text)));
  const qualifier = matches.some((filter) => filter.errorRate > 0.001) ? " probably" : "";
  const missing = " is not searchable on this page";
  let sentence = " is in neither file.";
  let files = "neither";
  if (matches.length === data.filters.length) {
    files = "both";
    sentence = `${missing}, but both files${qualifier} have it.`;
  } else if (matches.length) {
    files = matches[0] === data.filters[0] ? "before" : "after";
    sentence = `${missing}. Only the “${files}” file${qualifier} has it.`;
  }
  const quoted = /^[\p{L}\p{M}\p{N}_.-]+$/u.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
  const command = `wordgraft similar ${text.startsWith("-") ? "-- " : ""}${quoted} ${data.files}`;
  getElement("status").dataset.files = files;
  const hint = `${sentence} To search the whole files: `;
  return [createWord(`“${text}”`), hint, createElement("code", command)];
}

// Rendering

const [before, after] = data.spaces.map((space) => ({
  rows: new DataView(decodeBase64(space.rows).buffer),
  cosines: new DataView(decodeBase64(space.cosines).buffer),
}));

function createElement(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// Must match _format_word in page.py.
function createWord(word) {
  const element = createElement("bdi", word, word.length > maxShortLength ? "long" : "");
  element.style.setProperty("--length", Math.max(...word.split(" ").map((part) => part.length)));
  return element;
}

function createWordButton(word) {
  const button = createElement("button", "");
  button.append(createWord(word));
  return button;
}

function getNeighbors({ rows, cosines }, row) {
  const offsets = Array.from({ length: count }, (_, rank) => row * count + rank);
  return new Map(offsets.map((i) => [rows.getUint16(2 * i, true), cosines.getInt8(i) / 100]));
}

function renderList(id, neighbors, otherNeighbors, className, label) {
  const items = [...neighbors].map(([row, cosine]) => {
    const isChanged = !otherNeighbors.has(row);
    const item = createElement("li", "", isChanged ? className : "");
    item.append(createWordButton(words[row]));
    item.append(createElement("small", isChanged ? label : ""));
    item.append(createElement("span", cosine.toFixed(2)));
    return item;
  });
  getElement(id).replaceChildren(...items);
}

function renderNeighbors(row) {
  const oldNeighbors = getNeighbors(before, row);
  const newNeighbors = getNeighbors(after, row);
  renderList("before", oldNeighbors, newNeighbors, "removed", "gone");
  renderList("after", newNeighbors, oldNeighbors, "added", "new");
  const keptCount = [...newNeighbors.keys()].filter((other) => oldNeighbors.has(other)).length;
  return [createWord(`“${words[row]}”`), ` keeps ${keptCount} of its ${count} nearest neighbours.`];
}

function runSearch() {
  const text = query.value.trim();
  const row = findRow(query.value);
  const similar = text && !examples.includes(text) ? listSuggestions(text, row) : [];
  const suggestions = getElement("suggestions");
  suggestions.replaceChildren(...(similar.length ? similar : examples).map(createWordButton));
  suggestions.classList.toggle("completions", similar.length > 0);
  delete getElement("status").dataset.files;
  if (row >= 0) getElement("status").replaceChildren(...renderNeighbors(row));
  else getElement("status").replaceChildren(...(text ? explainAbsence(text) : []));
  getElement("results").classList.toggle("empty", row < 0);
}

// runSearch replaces the buttons, so move the focus to the new button at the same index.
function showWord(word) {
  const group = document.activeElement.closest("#before, #after, #suggestions");
  const listButtons = () => [...group.querySelectorAll("button")];
  const buttonIndex = group && listButtons().indexOf(document.activeElement);
  query.value = word;
  runSearch();
  if (group) (listButtons()[buttonIndex] ?? listButtons().at(-1)).focus({ preventScroll: true });
}

// Browser history: one entry for each word that the reader looked at.
//
// Typed text goes into a draft entry, which the next keystroke or a chosen completion overwrites,
// so "di" on the way to "difficult" leaves no entry. A draft that is a word is committed when the
// reader presses Enter, follows another word, returns to the field, or erases the word.

let isDraft = false;
// The draft before any deletions, so that erasing "cheap" by Backspace commits it and not "ch".
let typedText = "";

function writeEntry(word) {
  if (isDraft) history.replaceState({ word }, "");
  else history.pushState({ word }, "");
}

function commitDraft(word = query.value) {
  if (!isDraft || findRow(word) < 0) return;
  writeEntry(word);
  isDraft = false;
}

function navigateToWord(word, isCompletion) {
  if (!isCompletion) commitDraft();
  if (history.state?.word !== word) writeEntry(word);
  isDraft = false;
  showWord(word);
}

// Removing one character corrects a typo. Removing more, or all of them, erases the word.
const isErased = (text, removedCount) => removedCount >= Math.min(text.length, 2);

query.addEventListener("beforeinput", () => {
  if (isErased(query.value, query.selectionEnd - query.selectionStart)) commitDraft();
});
query.addEventListener("input", () => {
  runSearch();
  const text = query.value;
  const isDeletion = text.length < (history.state?.word.length ?? 0);
  if (isDeletion && isErased(typedText, typedText.length - text.length)) commitDraft(typedText);
  if (!isDeletion) typedText = text;
  else if (!isDraft) typedText = "";
  writeEntry(text);
  isDraft = true;
});
query.addEventListener("keydown", ({ key, isComposing }) => {
  if (key === "Enter" && !isComposing) commitDraft();
});
query.addEventListener("focus", () => commitDraft());

getElement("search").addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button) navigateToWord(button.textContent, button.closest(".completions") !== null);
});
document.querySelector("main").addEventListener("click", ({ target }) => {
  const button = target.closest("th button");
  if (!button) return;
  navigateToWord(button.textContent, false);
  getElement("search").scrollIntoView();
  getElement("status").focus({ preventScroll: true });
});

// A section link creates a history entry with no state, which inherits the current word.
function restoreState() {
  const word = history.state?.word ?? (query.value || examples[0]);
  history.replaceState({ word }, "");
  isDraft = findRow(word) < 0;
  typedText = "";
  showWord(word);
}

addEventListener("popstate", restoreState);
restoreState();
