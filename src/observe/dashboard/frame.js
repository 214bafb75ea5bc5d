// What both pages have at the top: the choice of theme, and the banner with the token's form.
import { Refusal, hasToken, setToken } from "./api.js";
import { byId, onChange, setText } from "./dom.js";
import { printable } from "./format.js";

const THEME_KEY = "phased-theme";
// Past the longest token that the daemon takes, and short of a header that it would not read.
const TOKEN_FIELD_MAX = 1024;
const pageTitle = document.title;

function chooseTheme(theme) {
  document.documentElement.dataset.theme = byId("theme").value = theme;
  localStorage.setItem(THEME_KEY, theme);
}

// The banner for a request that failed. `outlook` says what the page does about it.
export function aboutFailure(failure, outlook) {
  if (failure.status === 401)
    return hasToken()
      ? ["locked", "That token was refused.", "Enter the admin listener's bearer token."]
      : ["locked", "This daemon needs its admin token.", "The token stays in this tab."];
  if (!(failure instanceof Refusal)) return ["gone", "phased is not answering.", outlook];
  const headline = `The admin listener answered ${failure.status}.`;
  return ["gone", headline, `${printable(failure.message)}. ${outlook}`];
}

export function setBanner([mood, headline, detail]) {
  document.body.dataset.mood = mood;
  document.title = mood === "well" ? pageTitle : `${headline} · ${pageTitle}`;
  setText(byId("headline"), headline);
  setText(byId("detail"), detail);
  byId("token-form").hidden = mood !== "locked";
}

export function startFrame(onToken) {
  onChange("theme", chooseTheme);
  chooseTheme(localStorage.getItem(THEME_KEY) ?? "system");
  byId("token").maxLength = TOKEN_FIELD_MAX;
  byId("token-form").addEventListener("submit", (event) => {
    event.preventDefault();
    setToken(byId("token").value.trim());
    event.target.reset();
    onToken();
  });
}
