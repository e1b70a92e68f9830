"""Problem files of kind curve_fit. Formulas need SciPy, so only such a file imports this package."""
