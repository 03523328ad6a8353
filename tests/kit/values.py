"""Generated JSON."""

from hypothesis import strategies as st

TEXT = st.text(st.characters(), max_size=30) | st.sampled_from(
    ["__proto__", "toJSON", "then", "\ud800", "a\udc00", "\x1e"]
)
# A float this large is written without a fraction, and so comes back as an integer with the shortest digits.
FLOATS = st.floats(allow_nan=False, allow_infinity=False).filter(lambda number: not 2**53 <= abs(number) < 1e21)
SCALARS = st.none() | st.booleans() | st.integers(-(10**30), 10**30) | FLOATS | TEXT
JSON = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=6) | st.dictionaries(TEXT, inner, max_size=6), max_leaves=25
)
