// The address holds the scenario, so that it can be shared. Opening one only fills the editor.

export function choicesInAddress() {
  const fields = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const number = (text) => (/^\d{1,6}$/.test(text) ? Number(text) : undefined);
  return {
    ...fields,
    worker: number(fields.worker),
    step: number(fields.step),
    // A reload keeps this and a link does not. The draft may be newer than the address.
    program: history.state?.program ?? fields.example,
  };
}

// An example goes by its name, and any other text in full.
export function putInAddress({ catalogue, program, model, worker }, text, step) {
  const isExample = catalogue.examples.some(({ name }) => name === program);
  const fields = new URLSearchParams({ model });
  if (worker) fields.set("worker", worker);
  if (step) fields.set("step", step);
  fields.set(isExample ? "example" : "source", isExample ? program : text);
  history.replaceState({ program }, "", `#${fields}`);
}
