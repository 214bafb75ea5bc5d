// What the user has typed, kept by the browser. Editing an example starts a new draft, so that it
// overwrites none.

const DRAFTS_KEY = "phased-drafts";
const DRAFTS_KEPT = 20;
const TITLE_MAX = 60;

// Each is {name, title, text}, the one edited last first.
export const drafts = () => JSON.parse(localStorage.getItem(DRAFTS_KEY)) ?? [];

export const newDraftName = () => `draft-${Date.now()}`;

// Returns false if the browser has no room for it.
export function saveDraft(name, text) {
  const title = text
    .trim()
    .slice(0, TITLE_MAX)
    .replace(/\s*\n\s*/g, " · ");
  const others = drafts().filter((draft) => draft.name !== name);
  const all = [{ name, title: `Draft: ${title}`, text }, ...others].slice(0, DRAFTS_KEPT);
  try {
    localStorage.setItem(DRAFTS_KEY, JSON.stringify(all));
    return true;
  } catch {
    return false;
  }
}
