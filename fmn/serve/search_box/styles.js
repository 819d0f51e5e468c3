const STYLE_RULES = `
.fmn-completions, .fmn-related, .fmn-correction {
  --fmn-default-border: color-mix(in srgb, currentcolor 22%, transparent);
  --fmn-default-selection: color-mix(in srgb, var(--fmn-accent, #3574e0) 16%, transparent);
  overflow-wrap: anywhere;
}
.fmn-completions {
  position: fixed;
  inset: auto;
  box-sizing: border-box;
  margin: 0;
  padding: 4px;
  overflow: hidden auto;
  overscroll-behavior: contain;
  border: 1px solid var(--fmn-border, var(--fmn-default-border));
  border-radius: var(--fmn-radius, 6px);
  background: var(--fmn-background, Canvas);
  color: var(--fmn-color, CanvasText);
  box-shadow: 0 8px 24px #0003;
  text-align: start;
}
.fmn-completions [role="option"], .fmn-related button {
  box-sizing: border-box;
  padding: 0.45em 0.75em;
  border-radius: var(--fmn-radius, 6px);
  cursor: pointer;
}
.fmn-completions [aria-selected="true"] {
  background: var(--fmn-selection, var(--fmn-default-selection));
  outline: 2px solid var(--fmn-accent, #3574e0);
  outline-offset: -2px;
}
.fmn-completions small { opacity: 0.75; }
.fmn-completions mark, .fmn-related mark {
  padding: 0;
  background: none;
  color: inherit;
  font-weight: 700;
}
.fmn-related {
  display: flex;
  flex-wrap: wrap;
  gap: 0.5em;
  margin: 0.5em 0;
  padding: 0;
  list-style: none;
}
.fmn-related button, .fmn-correction button {
  background: none;
  color: inherit;
  font: inherit;
  text-align: start;
}
.fmn-related button { border: 1px solid var(--fmn-border, var(--fmn-default-border)); }
.fmn-correction button {
  padding: 0;
  border: 0;
  font-weight: 700;
  text-decoration: underline;
  cursor: pointer;
}
@media (hover: hover) {
  .fmn-completions [role="option"]:hover, .fmn-related button:hover {
    background: var(--fmn-selection, var(--fmn-default-selection));
  }
}
@media (pointer: coarse) {
  .fmn-completions [role="option"], .fmn-related button { min-height: 44px; align-content: center; }
}`;

/** Adds the default styles. A Content Security Policy does not block a constructed sheet. */
export function addStyles() {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(STYLE_RULES);
  document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
}
