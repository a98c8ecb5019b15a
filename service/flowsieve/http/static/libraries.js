// The libraries in vendor/. In an `html` template a value only ever becomes text, never markup.

const { preact, preactHooks, htm } = globalThis;

export const { createContext, options, render } = preact;
export const { useContext, useEffect, useErrorBoundary, useLayoutEffect, useRef, useState } = preactHooks;
export const html = htm.bind(preact.h);
export const { uPlot } = globalThis;
