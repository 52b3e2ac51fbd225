const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// A picture is stored once, at its first place.
for (const copy of all("img[data-same]")) copy.src = document.getElementById(`photo-${copy.dataset.same}`).src;

// A browser restores a form's values after this script has run, so each filter runs again when the page is shown.
function filterWith(form, filter) {
  const run = () => filter(Object.fromEntries(new FormData(form)));
  for (const type of ["input", "change"]) form.addEventListener(type, run);
  form.addEventListener("submit", event => event.preventDefault());
  addEventListener("pageshow", () => { run(); setTimeout(run); });
  run();
  return run;
}
const hasText = (card, text) => card.dataset.text.toLowerCase().includes(text.trim().toLowerCase());

const pairFilters = document.getElementById("filters");
const filterPairs = filterWith(pairFilters, ({text, ...wanted}) => {
  const fits = kind => Object.entries(wanted).every(([column, value]) => !value || kind[column] === value);
  const cards = all("#shown article"), ofKind = cards.filter(card => fits(card.dataset));
  for (const card of cards) card.hidden = !ofKind.includes(card) || !hasText(card, text);
  const rows = counted(kinds.filter(fits).reduce((sum, kind) => sum + kind.rows, 0), "row");
  const which = Object.values(wanted).some(Boolean) ? " of this kind" : "";
  document.getElementById("count").textContent = text.trim()
    ? `That text is in ${all("#shown article:not([hidden])").length} of the ${ofKind.length} on this page. The dataset has ${rows}${which}.`
    : `This page shows ${ofKind.length} of the dataset's ${rows}${which}.`;
});

const failureFilters = document.getElementById("failure-filters");
if (failureFilters) filterWith(failureFilters, ({failed_shift: shift, model, failed_text: text}) => {
  let shown = 0;
  for (const group of all("#failures details")) {
    const cards = all("article", group);
    for (const card of cards) card.hidden = !hasText(card, text) || !!model && !JSON.parse(card.dataset.failed).includes(model);
    const fitting = cards.filter(card => !card.hidden).length;
    group.hidden = shift ? group.dataset.shift !== shift : !!text.trim() && !fitting;
    group.querySelector(".examples").textContent = ` (${counted(fitting, "example")})`;
    if (!group.hidden && (shift || text.trim())) group.open = true;
    if (!group.hidden) shown += fitting;
  }
  document.getElementById("failure-count").textContent = `${shown} of the ${counted(all("#failures article").length, "example")} on this page.`;
});

const viewer = document.getElementById("viewer"), large = document.createElement("img");
let enlarged;
function enlarge(photo) {
  enlarged = photo;
  [large.src, large.alt] = [photo.src, photo.alt];
  large.style.setProperty("--ratio", photo.naturalWidth / photo.naturalHeight);
  viewer.querySelector("span").textContent = photo.alt;
  viewer.querySelector(".scroll").append(large);
  if (!viewer.open) viewer.showModal();
}
function step(by) {
  const group = all(".photo", enlarged.closest("article, details"));
  enlarge(group.at((group.indexOf(enlarged) + by) % group.length));
}
for (const photo of all(".photo")) {
  photo.addEventListener("click", () => { photo.focus(); enlarge(photo); });
  photo.addEventListener("keydown", event => {
    if (!["Enter", " "].includes(event.key)) return;
    event.preventDefault();
    enlarge(photo);
  });
}
viewer.querySelector("[name=next]").addEventListener("click", () => step(1));
viewer.addEventListener("click", event => { if (event.target === viewer) viewer.close(); });
viewer.addEventListener("keydown", event => {
  const by = {ArrowLeft: -1, ArrowRight: 1}[event.key];
  // When the picture itself has the focus, the arrows scroll it.
  if (by && !event.target.matches(".scroll")) step(by);
});
