// Small pieces that the descriptions of stalls, incidents and steps share.
import { html } from "./dom.js";
import { printable } from "./format.js";

export const code = (text) => html("code", {}, printable(text));

export const fact = (name, ...value) => [html("dt", {}, name), html("dd", {}, ...value)];

export const notice = (heading, ...text) => [html("h3", {}, heading), html("p", {}, ...text)];

export const causeTag = (cause, title) =>
  html("span", { class: "tag", "data-colour": cause, title }, printable(cause));
