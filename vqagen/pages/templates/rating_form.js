// Each rater has a draft of their own in this browser. Saving never deletes it, since a download can fail unseen.
const form = document.getElementById("survey"), left = document.getElementById("left");
const items = [...form.querySelectorAll(".item")], radios = [...form.querySelectorAll("[type=radio]")];
const prefix = `${survey} draft `, inMemory = new Map();

function stored(use) {
  try {
    return use();
  } catch {
    document.getElementById("no-storage").hidden = false;
  }
}
const read = key => JSON.parse(inMemory.get(key) ?? stored(() => localStorage.getItem(key)) ?? "null");
function write(key, draft) {
  inMemory.set(key, JSON.stringify(draft));
  stored(() => { localStorage.setItem(key, inMemory.get(key)); inMemory.delete(key); });
}
function forget(key) {
  inMemory.delete(key);
  stored(() => localStorage.removeItem(key));
}
const draftKeys = () => [...new Set([...inMemory.keys(), ...stored(() => Object.keys(localStorage)) ?? []])].filter(key => key.startsWith(prefix)).sort();
const keyFor = rater => prefix + (rater ? `of ${rater.toLowerCase()}` : `without a name ${Math.random()}`);

// The tab remembers whose draft it shows. So a reload goes on, and a new tab starts empty.
let current = stored(() => sessionStorage.getItem(survey)) ?? keyFor("");
const draft = () => read(current) ?? {rater: "", choices: {}};
const hasChoices = some => Object.keys(some?.choices ?? {}).length > 0;
const ratedIn = ({choices}) => items.filter(item => [...item.querySelectorAll("input")].every(({name}) => name in choices)).length;

function turnTo(key) {
  current = key;
  stored(() => sessionStorage.setItem(survey, key));
}

function showChoices() {
  const shown = draft();
  for (const radio of radios) radio.checked = shown.choices[radio.name] === radio.value;
  left.textContent = `${ratedIn(shown)} of ${items.length} questions rated`;
  showOtherDrafts();
}
function show() {
  form.elements.rater.value = draft().rater;
  showChoices();
}

function showOtherDrafts() {
  const others = draftKeys().filter(key => key !== current && hasChoices(read(key)));
  document.querySelector("#drafts ul").replaceChildren(...others.map(key => {
    const other = read(key), line = document.createElement("li");
    const add = (value, onclick) => line.append(" ", Object.assign(document.createElement("input"), {type: "button", value, onclick}));
    line.append(`${other.rater || "No name"}: ${ratedIn(other)} of ${items.length} rated`);
    add("Go on with these", () => { turnTo(key); show(); });
    if (other.rater && ratedIn(other) === items.length) add("Save again", () => download(other));
    return line;
  }));
  document.querySelector("#drafts summary span").textContent = others.length;
}

// A changed name may be a correction or another rater, and a known name may be a namesake's. So the page asks.
function takeName() {
  const rater = form.elements.rater.value.trim(), key = keyFor(rater), before = draft(), known = read(key);
  if (rater === before.rater) return true;
  if (key !== current && hasChoices(known) && !confirm(`This browser already has ratings by ${known.rater}. Are they yours?\n\nOK goes on with them. If they are not, cancel and choose another name.`)) {
    form.elements.rater.value = before.rater;
    return false;
  }
  const isSameRater = key === current || !before.rater || !hasChoices(before) || !!rater && !hasChoices(known)
    && confirm(`Are the choices on this page yours?\n\nOK keeps them, under the name ${rater}. Cancel starts an empty form, and keeps them for ${before.rater}.`);
  write(key, {rater, choices: {...known?.choices, ...isSameRater && before.choices}});
  if (isSameRater && key !== current) forget(current);
  turnTo(key);
  showChoices();
  return true;
}

function download({rater, choices}) {
  const ratings = Object.fromEntries(items.map(({dataset: {item}}) =>
    [item, {relevance: Number(choices[`${item}-relevance`]) || undefined, answer_right: choices[`${item}-right`] ?? null}]));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([JSON.stringify({survey, rater, ratings}, null, 1)], {type: "application/json"}));
  link.download = `ratings-${rater.replace(/[^\p{L}\p{M}\p{N}]+/gu, "-")}.json`;
  link.click();
  left.textContent = `Saved as ${link.download}. If no file came, use "Save again", at the top.`;
}

form.elements.rater.addEventListener("change", takeName);
for (const radio of radios) radio.addEventListener("change", () => {
  takeName();
  // Read anew, since another tab may have added to it.
  const {rater, choices} = draft();
  write(current, {rater, choices: {...choices, [radio.name]: radio.value}});
  turnTo(current);
  showChoices();
});
form.addEventListener("submit", event => {
  event.preventDefault();
  if (!takeName() || !form.reportValidity()) return;
  const finished = draft();
  turnTo(keyFor(""));
  show();
  document.getElementById("drafts").open = true;
  download(finished);
});
addEventListener("storage", showChoices);
addEventListener("pageshow", show);
show();
