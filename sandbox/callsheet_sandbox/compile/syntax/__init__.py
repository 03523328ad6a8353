"""A parser of JavaScript and TypeScript that builds no tree. It notes the edits that leave JavaScript, and findings.

It descends by TypeScript's own rules, with one module for each part of the grammar. The parts refer to each other, so
they import each other as modules. Where two readings begin alike, it tries one and goes back if that fails. It checks
only what decides a reading, and leaves every other error to the engine.
"""
