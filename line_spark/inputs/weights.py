"""The range of a row's weight. A lighter row counts as zero, and a heavier one as bad."""

LIGHTEST, HEAVIEST = 1e-30, 1e30
