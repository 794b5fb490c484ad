// The address holds the view and the state of its tables: #gene?name=Akt2&profile.find=fat

import { html } from "./elements.js";

// Mail programs take a full stop or a star at the end of a link for punctuation.
export const linkTo = (view, state = {}) =>
  `#${view}?${new URLSearchParams(state)}`.replace(/\?$/, "").replace(/\*|\.$/g, (mark) => (mark === "*" ? "%2A" : "%2E"));

export const address = {
  get view() {
    return location.hash.slice(1).split("?")[0];
  },
  get state() {
    return new URLSearchParams(location.hash.slice(this.view.length + 2));
  },
  // Typing in a table adds no step for Back.
  amend(changes) {
    const { state } = this;
    for (const [name, value] of Object.entries(changes)) value ? state.set(name, value) : state.delete(name);
    history.replaceState(history.state, "", linkTo(this.view || "summary", state));
  },
};

export const geneLink = (name) => html("a", { class: "gene", href: linkTo("gene", { name }) }, name);
export const diseaseLink = (id, name) => html("a", { href: linkTo("disease", { id }) }, name);
export const termLink = (id, name) => html("a", { href: linkTo("term", { id }) }, name || id);
